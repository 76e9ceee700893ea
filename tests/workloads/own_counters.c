/* Reads its own statistics through tracer.h, and prints what it is told. */
#include "tracer.h"
#include "workload.h"

#include <linux/bpf.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* So many that some have their first probe hit while others ask. */
#define THREADS 300

static long ask(tracer_scope scope, const char *name)
{
    uint64_t value;
    tracer_status status = tracer_read_counter(scope, name, &value);

    return status == TRACER_OK ? (long)value : -(long)status;
}

static const char *status_of(tracer_scope scope, const char *name)
{
    uint64_t value;

    return tracer_status_text(tracer_read_counter(scope, name, &value));
}

static void allocate(long times)
{
    for (long i = 0; i < times; i++) {
        void *volatile block = malloc(40);

        free(block);
    }
}

/* Returns how many of its answers were wrong. */
static void *check_own_thread(void *argument)
{
    long wrong = 0;

    for (long round = 0; round < 20; round++) {
        long before = ask(TRACER_THREAD, "allocs");

        allocate(round % 5);
        wrong += ask(TRACER_THREAD, "allocs") - before != round % 5;
    }
    return (char *)argument + wrong;
}

static int can_write(void)
{
    const char *variable = getenv("TRACER_STATS_HANDLE");
    struct tracer_answer answer = {0};
    unsigned key = 0;
    union bpf_attr request = {.map_fd = variable ? strtol(variable, NULL, 10) : -1,
                              .key = (uintptr_t)&key,
                              .value = (uintptr_t)&answer};

    return !syscall(SYS_bpf, BPF_MAP_UPDATE_ELEM, &request, sizeof(request));
}

int main(void)
{
    tracer_context *context = tracer_context_create("request"), *outer;
    pthread_t threads[THREADS];
    long wrong = 0;

    wait_for_start();
    printf("{\"thread\": \"%s\", \"outside\": \"%s\", \"unknown\": \"%s\", ",
           status_of(TRACER_THREAD, "allocs"), status_of(TRACER_CONTEXT, "allocs"),
           status_of(TRACER_THREAD, "nothing"));
    outer = tracer_context_enter(context);
    allocate(3);
    tracer_counter_add(tracer_counter_named("messages"), 4);
    printf("\"context\": [%ld, %ld, %ld, %ld], ", ask(TRACER_CONTEXT, "allocs"),
           ask(TRACER_CONTEXT, "alloc_bytes"), ask(TRACER_CONTEXT, "frees"),
           ask(TRACER_CONTEXT, "messages"));
    tracer_context_leave(outer);
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, check_own_thread, NULL);
    for (int i = 0; i < THREADS; i++) {
        void *result;

        pthread_join(threads[i], &result);
        wrong += (long)result;
    }
    printf("\"wrong\": %ld, \"can_write\": %d, ", wrong, can_write());
    fflush(stdout);
    if (fork())
        return wait(NULL) < 0;
    printf("\"child\": \"%s\"}\n", status_of(TRACER_THREAD, "allocs"));
}
