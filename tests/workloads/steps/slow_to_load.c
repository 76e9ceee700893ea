/* A library that works while it is loaded, before any tracer can have a table for it. */
#include "../workload.h"

__attribute__((constructor)) static void work_at_load(void)
{
    burn(0.005);
}
