/* Built twice with different names, which gives two libraries of the same size. */
#include "workload.h"

#ifndef NAME
#define NAME plugin_a
#endif

KEEP static double NAME(double seconds)
{
    return burn(seconds);
}

double run(double seconds)
{
    double used = NAME(seconds);

    NO_TAIL_CALL();
    return used;
}

/* For ctypes, which releases the GIL around this and takes it back for the callback. */
void call_back(void (*callback)(void))
{
    callback();
    NO_TAIL_CALL();
}
