// Exceptions pass through probed functions.
#include "calc.h"

#include <stdexcept>

FUNCTION(inner)
{
    throw std::runtime_error("thrown");
}

FUNCTION(middle)
{
    calc_call(&inner);
}

FUNCTION(throws)
{
    for (int i = 0; i < 100; i++) {
        try {
            calc_call(i % 2 ? &middle : &inner);
        } catch (const std::exception &) {
        }
    }
    calc_call(&after);
}

int main()
{
    wait_for_start();
    calc_call(&throws);
    outside();
    calc_call(&after);
    printf("{\"inner\": %ld, \"middle\": %ld, \"throws\": %ld, \"after\": %ld}\n", inner.calls,
           middle.calls, throws.calls, after.calls);
    return 0;
}
