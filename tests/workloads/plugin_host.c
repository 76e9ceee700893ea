/* Loads, runs and unloads the given libraries in turn, so that they share one address. */
#include "workload.h"

#include <dlfcn.h>

int main(int count, char **arguments)
{
    double used[2] = {0};
    void *addresses[2] = {0};

    if (count != 3)
        return 2;
    wait_for_start();
    for (int turn = 0; turn < 20; turn++) {
        void *library = dlopen(arguments[1 + turn % 2], RTLD_NOW);

        addresses[turn % 2] = dlsym(library, "run");
        used[turn % 2] += ((double (*)(double))addresses[turn % 2])(turn % 2 ? 0.02 : 0.06);
        dlclose(library);
    }
    printf("{\"plugin_a\": %f, \"plugin_b\": %f, \"same_address\": %d}\n", used[0], used[1],
           addresses[0] == addresses[1]);
    return 0;
}
