/* For tests/walks: the model of Pony's runtime, with a scheduler that runs one actor through each
 * phase. The first turn notes those, and the second is stepped through. */
#include "../workload.h"

#include <string.h>
#include <unistd.h>

static int noting;

/* The model burns time once in each phase, and adds that to the phase's total. */
KEEP static double note(const char *function)
{
    static const char *const phases[][2] = {{"spin", "app"},
                                            {"Worker_Dispatch", "system"},
                                            {"trace", "gc_mark"},
                                            {"ponyint_heap_endgc", "gc_sweep"}};

    for (size_t i = 0; noting && i < sizeof(phases) / sizeof(*phases); i++)
        if (strcmp(function, phases[i][0]) == 0)
            printf("%s[[\"Worker\", 0], [\"[%s]\", 0]]", noting++ > 1 ? ", " : "[", phases[i][1]);
    return 0;
}

#define burn(seconds) note(__func__)
#define run_thread model_thread
#define main model_main
#include "../pony_model.c" /* NOLINT(bugprone-suspicious-include) */
#undef run_thread
#undef main

KEEP void *run_thread(void *unused)
{
    char byte;

    this_scheduler = scheduler;
    puts("ready");
    noting = 1;
    do {
        send(worker, ACKNOWLEDGE, 1);
        send(worker, 0, 1);
        ponyint_actor_run(worker);
        if (noting)
            puts("]"), fflush(stdout);
        noting = 0;
    } while (read(0, &byte, 1) == 1);
    return unused;
}

int main(void)
{
    static struct scheduler only;

    scheduler = only.self = &only;
    worker = pony_create(NULL, &types[0]);
    worker->heap.next_collection = 1;
    pthread_create(&only.thread, NULL, run_thread, NULL);
    pthread_join(only.thread, NULL);
}
