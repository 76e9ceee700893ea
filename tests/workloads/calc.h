/* A tiny interpreter whose functions are C ones. Each call can be seen in four ways: as the
 * native call calc_call(), by tracepoints, by the hooks calc_enter() and calc_leave(), and, with
 * WITH_HEADER, through tracer.h. */
#pragma once

#include "workload.h"

#define _SDT_HAS_SEMAPHORES 1
#include <sys/sdt.h>

#ifdef WITH_HEADER
#include "tracer.h"
#define HEADER(call) call
#else
#define HEADER(call)
#endif

#ifdef __cplusplus
#define API extern "C" KEEP
#else
#define API KEEP
#endif

#define SEMAPHORE(name) __attribute__((section(".probes"))) volatile unsigned short name

SEMAPHORE(calc_enter_semaphore);
SEMAPHORE(calc_leave_semaphore);
SEMAPHORE(calc_send_semaphore);

struct function {
    void (*body)(void);
    const char *name;
    const char *file;
    unsigned line;
    long calls;
};

#define FUNCTION(name)                                                                             \
    static void name##_body(void);                                                                 \
    static struct function name = {name##_body, #name, "script.calc", __LINE__, 0};                \
    KEEP static void name##_body(void)

API void calc_enter(const struct function *function)
{
    __asm__ volatile("" : : "r"(function));
}

API void calc_leave(void)
{
    NO_TAIL_CALL();
}

/* Unless NO_JUMP is defined, the compiler makes the last call a jump. */
API void calc_call(struct function *function)
{
    function->calls++;
    if (calc_enter_semaphore)
        DTRACE_PROBE3(calc, enter, function->name, function->file, function->line);
    calc_enter(function);
    HEADER(tracer_push(function->name, function->file, function->line));
    function->body();
    HEADER(tracer_pop());
    if (calc_leave_semaphore)
        DTRACE_PROBE(calc, leave);
    calc_leave();
#ifdef NO_JUMP
    NO_TAIL_CALL();
#endif
}

KEEP static double work(double seconds)
{
    return burn(seconds);
}

/* Deeper in the native stack than any script frame has been, and in no script. */
KEEP static void outside(void)
{
    volatile char room[1 << 14];

    room[0] = 0;
    work(0.05);
    (void)room[0];
}

FUNCTION(after)
{
    work(0.05);
    NO_TAIL_CALL();
}
