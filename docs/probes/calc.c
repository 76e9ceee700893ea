/* The smallest interpreter worth profiling: a function spins for a while, then calls others. */
#include <stdio.h>

#ifdef USE_TRACER_H
#include "tracer.h"
#endif

struct function {
    long steps;                        /* at offset 0 */
    const char *name;                  /* 8 */
    const char *file;                  /* 16 */
    unsigned line;                     /* 24 */
    const struct function *callees[4]; /* until a null one */
};

static const struct function crunch = {5000000, "crunch", "model.calc", 1, {NULL}};
static const struct function simulate = {0, "simulate", "model.calc", 5, {&crunch, &crunch, &crunch}};
static const struct function report = {0, "report", "main.calc", 3, {&crunch}};
static const struct function program = {0, "program", "main.calc", 8, {&simulate, &report}};

static volatile unsigned long state = 1;

__attribute__((noinline)) void calc_call(const struct function *function)
{
#ifdef USE_TRACER_H
    tracer_push(function->name, function->file, function->line);
#endif
    for (long step = 0; step < function->steps; step++)
        state = state * 6364136223846793005UL + 1;
    for (int i = 0; function->callees[i]; i++)
        calc_call(function->callees[i]);
#ifdef USE_TRACER_H
    tracer_pop();
#endif
}

int main(void)
{
    for (int round = 0; round < 50; round++)
        calc_call(&program);
    printf("%lu\n", state);
    return 0;
}
