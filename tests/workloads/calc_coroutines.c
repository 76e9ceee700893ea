/* Two coroutines with stacks of their own. Each is resumed by two threads in turn, suspends from
 * inside its frames, and ends without suspending. */
#include "calc.h"

#include <pthread.h>
#include <ucontext.h>

#define TURNS 6

struct coroutine {
    const char *name;
    ucontext_t own, resumer;
    char stack[1 << 16];
};

static struct coroutine coroutines[2] = {{.name = "first"}, {.name = "second"}}, *running;

API void calc_resume(struct coroutine *coroutine)
{
    running = coroutine;
    swapcontext(&coroutine->resumer, &coroutine->own);
}

API void calc_suspend(struct coroutine *coroutine)
{
    swapcontext(&coroutine->own, &coroutine->resumer);
}

API void calc_destroy(struct coroutine *coroutine)
{
    coroutine->name = NULL;
}

FUNCTION(step)
{
    calc_suspend(running);
    work(0.02);
    NO_TAIL_CALL();
}

FUNCTION(life)
{
    for (int turn = 1; turn < TURNS; turn++)
        calc_call(&step);
}

static void start(void)
{
    calc_call(&life);
}

static void *resume_both(void *is_last)
{
    for (int i = 0; i < 2; i++) {
        calc_resume(&coroutines[i]);
        if (is_last)
            calc_destroy(&coroutines[i]);
    }
    return NULL;
}

int main(void)
{
    for (struct coroutine *each = coroutines; each < coroutines + 2; each++) {
        getcontext(&each->own);
        each->own.uc_stack = (stack_t){.ss_sp = each->stack, .ss_size = sizeof(each->stack)};
        each->own.uc_link = &each->resumer;
        makecontext(&each->own, start, 0);
    }
    wait_for_start();
    for (int turn = 0; turn < TURNS; turn += 2) {
        pthread_t thread;

        pthread_create(&thread, NULL, resume_both, NULL);
        pthread_join(thread, NULL);
        resume_both(turn + 2 == TURNS ? coroutines : NULL);
    }
    outside();
    calc_call(&after);
    return 0;
}
