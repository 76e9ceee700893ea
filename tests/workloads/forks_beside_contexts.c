/* Forks while another thread makes contexts. Fails if a child cannot make one. */
#include <tracer.h>

#include <sys/wait.h>
#include <unistd.h>

static void *churn(void *unused)
{
    for (;;)
        tracer_context_close(tracer_context_create("parent"));
    return unused;
}

int main(void)
{
    pthread_t thread;
    int status = 0;

    pthread_create(&thread, NULL, churn, NULL);
    for (int i = 0; i < 2000 && !status; i++) {
        if (!fork()) {
            alarm(10);
            _exit(!tracer_context_create("child"));
        }
        wait(&status);
    }
    return status != 0;
}
