/* Enters and returns that do not pair. After each case it works in `after`, and in no script. */
#include "calc.h"

#include <pthread.h>
#include <setjmp.h>
#include <string.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

/* Clang has no jump of its own on arm64. */
#ifdef __aarch64__
#define __builtin_setjmp(buffer) setjmp(landing)
#define __builtin_longjmp(buffer, value) longjmp(landing, value)
#endif

static jmp_buf landing;
static void *builtin_landing[5];
static ucontext_t main_context, coroutine_context;
static void (*escape)(void);
static long depth;

FUNCTION(inner)
{
    escape();
}

FUNCTION(middle)
{
    calc_call(&inner);
}

static void run_after(void)
{
    outside();
    calc_call(&after);
}

static void jump(void)
{
    longjmp(landing, 1);
}

KEEP static void jump_unseen(void)
{
    __builtin_longjmp(builtin_landing, 1);
}

FUNCTION(jumps)
{
    escape = jump;
    for (volatile int i = 0; i < 100; i++)
        if (!setjmp(landing))
            calc_call(i % 2 ? &middle : &inner);
    calc_call(&after);
}

FUNCTION(unseen_jumps)
{
    escape = jump_unseen;
    for (volatile int i = 0; i < 100; i++)
        if (!__builtin_setjmp(builtin_landing))
            calc_call(&middle);
    calc_call(&after);
}

static void exit_thread(void)
{
    pthread_exit(NULL);
}

static void *call_middle(void *unused)
{
    calc_call(&middle);
    return unused;
}

FUNCTION(thread_exits)
{
    escape = exit_thread;
    for (int i = 0; i < 20; i++) {
        pthread_t thread;

        pthread_create(&thread, NULL, call_middle, NULL);
        pthread_join(thread, NULL);
    }
    calc_call(&after);
}

static void yield(void)
{
    for (int i = 0; i < 5; i++) {
        swapcontext(&coroutine_context, &main_context);
        work(0.01);
        NO_TAIL_CALL();
    }
}

static void start_coroutine(void)
{
    calc_call(&middle);
}

FUNCTION(swaps)
{
    static char stack[1 << 16];

    escape = yield;
    getcontext(&coroutine_context);
    coroutine_context.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof(stack)};
    coroutine_context.uc_link = &main_context;
    makecontext(&coroutine_context, start_coroutine, 0);
    for (int i = 0; i < 6; i++) {
        swapcontext(&main_context, &coroutine_context);
        calc_call(&after);
    }
}

FUNCTION(recursion)
{
    if (++depth < 1000)
        calc_call(&recursion);
    else
        work(0.1);
}

FUNCTION(mid_call)
{
    escape = wait_for_start;
    calc_call(&middle);
    calc_call(&after);
}

FUNCTION(stray_return)
{
    calc_call(&after);
    calc_leave();
    if (calc_leave_semaphore)
        DTRACE_PROBE(calc, leave);
    calc_call(&after);
}

FUNCTION(unreadable)
{
    struct function nameless = {after_body, (const char *)8, "script.calc", 1, 0};

    for (int i = 0; i < 3; i++)
        calc_call(&nameless);
}

KEEP static void enter_from_a_helper(struct function *function)
{
    volatile char room[256];

    room[0] = 0;
    calc_enter(function);
    (void)room[0];
}

FUNCTION(flat)
{
    for (int i = 0; i < 10; i++) {
        enter_from_a_helper(&inner);
        work(0.02);
        calc_leave();
    }
}

FUNCTION(nothing)
{
}

FUNCTION(many_calls)
{
    for (double end = cpu_seconds() + 1; cpu_seconds() < end;)
        for (int i = 0; i < 1000; i++)
            calc_call(&nothing);
}

FUNCTION(forks)
{
    if (fork() == 0) {
        usleep(500000);
        calc_call(&after);
        _exit(0);
    }
    wait(NULL);
}

static void *call_after_main_thread(void *unused)
{
    usleep(500000);
    calc_call(&after);
    return unused;
}

FUNCTION(main_thread_exits)
{
    pthread_t thread;

    pthread_create(&thread, NULL, call_after_main_thread, NULL);
    pthread_exit(NULL);
}

int main(int count, char **arguments)
{
    struct function *all[] = {&inner,        &middle,
                              &after,        &jumps,
                              &unseen_jumps, &thread_exits,
                              &swaps,        &recursion,
                              &mid_call,     &stray_return,
                              &unreadable,   &many_calls,
                              &forks,        &main_thread_exits,
                              &flat};
    const char *separator = "{";

    if (count != 2)
        return 2;
    if (strcmp(arguments[1], "mid_call") != 0)
        wait_for_start();
    for (size_t i = 0; i < sizeof(all) / sizeof(void *); i++)
        if (strcmp(arguments[1], all[i]->name) == 0)
            calc_call(all[i]);
    run_after();
    for (size_t i = 0; i < sizeof(all) / sizeof(void *); i++) {
        if (all[i]->calls) {
            printf("%s\"%s\": %ld", separator, all[i]->name, all[i]->calls);
            separator = ", ";
        }
    }
    puts("}");
    return 0;
}
