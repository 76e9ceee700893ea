/* One of a crowd: it works for a moment every few seconds. */
#include "../workload.h"

#include <unistd.h>

KEEP static void work(void)
{
    burn(0.001);
}

int main(void)
{
    for (;; sleep(8))
        work();
}
