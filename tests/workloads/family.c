/* Processes that come and go in awkward ways. */
#include "workload.h"

#include <pthread.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

KEEP static void forked(void)
{
    burn(0.05);
}

KEEP static void executed(void)
{
    burn(0.05);
}

KEEP static void *survivor(void *unused)
{
    wait_for_start();
    burn(0.5);
    return unused;
}

/* Only for the first process of a PID namespace. */
static void reuse_pid(void)
{
    FILE *last = fopen("/proc/sys/kernel/ns_last_pid", "w");

    if (!last || fputs("499", last) < 0 || fclose(last))
        exit(1);
}

static void run_children(const char *program, int reuses_pid)
{
    for (int i = 0; i < 20; i++) {
        if (reuses_pid)
            reuse_pid();
        if (fork()) {
            wait(NULL);
            continue;
        }
        if (i % 2)
            execl(program, program, "executed", NULL);
        prctl(PR_SET_NAME, "forked");
        forked();
        _exit(0);
    }
}

int main(int count, char **arguments)
{
    const char *mode = count > 1 ? arguments[1] : "";
    pthread_t thread;

    if (!strcmp(mode, "executed")) {
        executed();
        return 0;
    }
    if (!strcmp(mode, "orphan")) {
        pthread_create(&thread, NULL, survivor, NULL);
        pthread_exit(NULL);
    }
    wait_for_start();
    run_children(arguments[0], !strcmp(mode, "reuse"));
}
