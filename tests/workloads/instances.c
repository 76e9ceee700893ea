/* A host of instances, which both a probe file and, with WITH_HEADER, tracer.h can describe. Its
 * first argument says what it does with them. */
#include "calc.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

#define MIB (1L << 20)

struct instance {
    const char *name;
    long heap;
    void (*job)(struct instance *);
    HEADER(tracer_context *context;)
};

static volatile sig_atomic_t was_signalled;

API void instance_run(struct instance *instance)
{
    HEADER(tracer_context *outer = tracer_context_enter(instance->context));
    instance->job(instance);
    HEADER(tracer_context_leave(outer));
    NO_TAIL_CALL();
}

API void instance_close(struct instance *instance)
{
    HEADER(tracer_context_close(instance->context));
    __asm__ volatile("" : : "r"(instance));
}

API void instance_send(long count)
{
    DTRACE_PROBE1(calc, send, count);
    HEADER(tracer_counter_add(tracer_counter_named("messages"), count));
}

static void open_instance(struct instance *instance, const char *name,
                          void (*job)(struct instance *))
{
    *instance = (struct instance){.name = name, .job = job};
    HEADER(instance->context = tracer_context_create(name));
}

static void set_heap(struct instance *instance, long bytes)
{
    instance->heap = bytes;
    HEADER(tracer_set_heap(bytes));
}

/* The peak lasts for no tick. */
static void answer(struct instance *instance)
{
    set_heap(instance, instance->heap + 5000);
    instance_send(2);
    set_heap(instance, instance->heap - 4000);
}

static KEEP void swell(struct instance *instance)
{
    for (int round = 0; round < 2 && !was_signalled; round++) {
        for (long size = 0; size <= 20 * MIB && !was_signalled; size += MIB) {
            set_heap(instance, size);
            work(0.02);
        }
        set_heap(instance, 0);
        work(0.1);
    }
}

static KEEP void stay_small(struct instance *instance)
{
    set_heap(instance, MIB);
    work(0.1);
    NO_TAIL_CALL();
}

static KEEP void allocate(int times)
{
    for (int i = 0; i < times; i++) {
        void *volatile block = malloc(100);

        free(block);
    }
}

API void careful(void)
{
    work(0.1);
    NO_TAIL_CALL();
}

API void careless(void)
{
    allocate(3);
    instance_send(5);
    NO_TAIL_CALL();
}

FUNCTION(frugal)
{
    NO_TAIL_CALL();
}

FUNCTION(wasteful)
{
    allocate(2);
    NO_TAIL_CALL();
}

static void do_both(struct instance *instance)
{
    (void)instance;
    careful(), careless();
    NO_TAIL_CALL();
}

static void note_signal(int number)
{
    was_signalled = number;
}

static void run_all(struct instance *instances, long count)
{
    for (long i = 0; i < count; i++)
        instance_run(&instances[i]);
}

int main(int count, char **arguments)
{
    const char *mode = count > 1 ? arguments[1] : "";
    long many = count > 2 ? strtol(arguments[2], NULL, 10) : 2;
    static struct instance instances[100000];

    signal(SIGUSR1, note_signal);
    instance_send(7);
    calc_call(&frugal);
    wait_for_start();
    if (!strcmp(mode, "churn")) { /* all at one address */
        for (long i = 0; i < many; i++) {
            open_instance(instances, i % 2 ? "odd" : "even", answer);
            instance_run(instances);
            instance_close(instances);
        }
        puts("ran");
        fflush(stdout);
        getchar();
    } else if (!strcmp(mode, "live")) {
        for (long i = 0; i < many; i++)
            open_instance(&instances[i], "worker", answer);
        do {
            run_all(instances, many);
            puts("ran");
            fflush(stdout);
        } while (getchar() == '\n');
    } else if (!strcmp(mode, "messages")) {
        for (long i = 0; i < many; i++)
            open_instance(&instances[i], "worker", answer);
        for (;;)
            run_all(instances, many);
    } else if (!strcmp(mode, "swell")) {
        open_instance(&instances[0], "modest", stay_small);
        open_instance(&instances[1], "greedy", swell);
        run_all(instances, 2);
        if (count > 2)
            for (;;)
                run_all(instances, 2);
        printf("%d\n", was_signalled);
    } else {
        open_instance(instances, "request", do_both);
        instance_run(instances);
        calc_call(&frugal), calc_call(&wasteful);
    }
    (void)outside, (void)after;
}
