/* Prints the CPU time of one script call in nanoseconds, for the benchmark. */
#define NO_JUMP
#include "calc.h"

FUNCTION(callee)
{
}

static long count;

FUNCTION(caller)
{
    for (long i = 0; i < count; i++)
        calc_call(&callee);
}

double run(double calls)
{
    double start = cpu_seconds();

    (void)outside, (void)after;
    count = (long)calls;
    calc_call(&caller);
    return (cpu_seconds() - start) * 1e9 / calls;
}

int main(int argument_count, char **arguments)
{
    wait_for_start();
    printf("%f\n", run(argument_count > 1 ? strtod(arguments[1], NULL) : 1));
    return 0;
}
