/* Stacks that are hard to unwind. The first argument chooses one. */
#include "workload.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

static double seconds = 0.4;
static long number;

KEEP static void leaf(void)
{
    burn(seconds);
}

KEEP static void recurse(long depth)
{
    if (depth > 1)
        recurse(depth - 1);
    else
        leaf();
    NO_TAIL_CALL();
}

static void run_deep(void)
{
    recurse(number);
}

KEEP static void handler(int unused)
{
    (void)unused;
    leaf();
    NO_TAIL_CALL();
}

KEEP static void run_signal(void)
{
    stack_t stack = {.ss_sp = malloc(1 << 16), .ss_size = 1 << 16};
    struct sigaction action = {.sa_handler = handler, .sa_flags = number ? SA_ONSTACK : 0};

    sigaltstack(&stack, NULL);
    sigaction(SIGUSR1, &action, NULL);
    raise(SIGUSR1);
    NO_TAIL_CALL();
}

KEEP static void run_vdso(void)
{
    struct timespec now;

    for (double end = cpu_seconds() + seconds; cpu_seconds() < end;)
        for (int i = 0; i < 10000; i++)
            clock_gettime(CLOCK_MONOTONIC, &now);
}

KEEP static void run_plt(void)
{
    for (double end = cpu_seconds() + seconds; cpu_seconds() < end;)
        for (long i = 0; i < 100000; i++)
            number = labs(number);
}

KEEP static void run_kernel(void)
{
    static char block[1 << 20];
    int zero = open("/dev/zero", O_RDONLY);

    for (double end = cpu_seconds() + seconds; cpu_seconds() < end;)
        if (read(zero, block, sizeof(block)) < 0)
            abort();
}

/* Over-aligned and variable-length locals together make GCC describe the frame by expressions. */
KEEP static void realigned(long size)
{
    __attribute__((aligned(64))) char fixed[64];
    char variable[size];

    __asm__ volatile("" : : "r"(fixed), "r"(variable) : "memory");
}

KEEP static void run_realigned(void)
{
    for (double end = cpu_seconds() + seconds; cpu_seconds() < end;)
        for (long i = 0; i < 100000; i++)
            realigned(16 + (i & 63));
}

KEEP static void *brief(void *used)
{
    burn(0.0005);
    *(double *)used += cpu_seconds();
    return NULL;
}

static void run_brief_threads(void)
{
    double used = 0;
    pthread_t thread;

    for (long i = 0; i < number; i++) {
        pthread_create(&thread, NULL, brief, &used);
        pthread_join(thread, NULL);
    }
    printf("{\"brief\": %f}\n", used);
}

KEEP static void *survivor(void *unused)
{
    usleep(100000);
    wait_for_start();
    leaf();
    return unused;
}

static void run_spin(void)
{
    for (;;)
        recurse(number);
}

int main(int count, char **arguments)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } modes[] = {
        {"deep", run_deep},           {"signal", run_signal},
        {"vdso", run_vdso},           {"plt", run_plt},
        {"kernel", run_kernel},       {"realigned", run_realigned},
        {"brief", run_brief_threads}, {"spin", run_spin},
    };
    pthread_t thread;

    number = count > 2 ? strtol(arguments[2], NULL, 10) : 0;
    if (strcmp(arguments[1], "orphan") == 0) {
        pthread_create(&thread, NULL, survivor, NULL);
        pthread_exit(NULL);
    }
    wait_for_start();
    for (size_t i = 0; i < sizeof(modes) / sizeof(*modes); i++)
        if (strcmp(arguments[1], modes[i].name) == 0)
            modes[i].run();
    return 0;
}
