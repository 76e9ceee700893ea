// Leaks 10 MiB, and ends at once.
#include "workload.h"

static char *volatile kept;

extern "C" KEEP void leak()
{
    kept = new char[1 << 20];
}

int main()
{
    for (int i = 0; i < 10; i++)
        leak();
}
