/* Callers that wait through one function, at one depth, for 100 us to 1 s. Prints how long each
 * took. */
#include "workload.h"

#include <unistd.h>

#define CALLER(name, microseconds, times)                                                          \
    KEEP static double name(void)                                                                  \
    {                                                                                              \
        double start = monotonic_seconds();                                                        \
                                                                                                   \
        for (int i = 0; i < (times); i++)                                                          \
            usleep(microseconds);                                                                  \
        return monotonic_seconds() - start;                                                        \
    }

CALLER(ask_cache, 100, 40)
CALLER(ask_index, 2000, 3)
CALLER(ask_database, 30000, 1)
CALLER(ask_archive, 1000000, 1)

int main(void)
{
    double cache = 0, index = 0, database = 0, archive = 0;

    wait_for_start();
    for (int request = 0; request < 100; request++) {
        cache += ask_cache();
        database += ask_database();
        index += ask_index();
        archive += request == 50 ? ask_archive() : 0;
    }
    printf("{\"ask_cache\": %f, \"ask_index\": %f, \"ask_database\": %f, \"ask_archive\": %f}\n",
           cache, index, database, archive);
    return 0;
}
