/* The interpreter as a library, for plugin_host.c. */
#include "calc.h"

static double wanted, used;

FUNCTION(in_library)
{
    used = work(wanted);
}

double run(double seconds)
{
    (void)outside, (void)after;
    wanted = seconds;
    calc_call(&in_library);
    return used;
}
