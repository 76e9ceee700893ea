// A template method, in a namespace, that is inlined into its caller.
#include "workload.h"

namespace shapes
{
template <typename T> struct Grid {
    __attribute__((always_inline)) void relax()
    {
        burn(0.3); // the line in relax
    }

    KEEP void solve(T)
    {
        relax(); // the line in solve
    }
};
} // namespace shapes

int main()
{
    wait_for_start();
    shapes::Grid<int>().solve(1);
    return 0;
}
