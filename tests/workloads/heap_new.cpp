// Allocates in every way, and prints for each function what it allocated and what it left.
#include "workload.h"

#include <new>

extern "C" {
#include "heap_steps.h"

struct alignas(256) Aligned {
    char bytes[512];
};

STEP(by_new)
{
    for (int i = 0; i < 100; i++) {
        auto *one = new long;
        auto *many = new char[1000 + i];
        auto *aligned = new Aligned;
        auto *maybe = new (std::nothrow) char[77];

        took(own, one, sizeof(long)), took(own, many, 1000 + i);
        took(own, aligned, sizeof(Aligned)), took(own, maybe, 77);
        if (i % 4) {
            gave(own, sizeof(long)), gave(own, 1000 + i), gave(own, sizeof(Aligned));
            delete one;
            delete[] many;
            delete aligned;
        }
    }
}

KEEP void by_throwing(void)
{
    try {
        escape(new char[too_much]);
    } catch (const std::bad_alloc &) {
    }
}
}

int main()
{
    wait_for_start();
    by_throwing();
    RUN(by_new);
    run_malloc_steps();
    print_counts();
}
