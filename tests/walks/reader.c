/* Usage: reader PID
 *
 * For each thread id on its standard input, stops that thread, and prints its script frames as a
 * line of JSON. */
#include "tracee.h"

int main(int count, char **words)
{
    static struct tracee tracee;
    char line[32];

    if (count != 2)
        errx(2, "usage: reader PID");
    tracee_open(&tracee, (pid_t)strtol(words[1], NULL, 10));
    while (fgets(line, sizeof(line), stdin)) {
        long pending = tracee_stop(&tracee, (pid_t)strtol(line, NULL, 10));

        /* Its generated code grows. */
        processes_scan(&tracee.model.processes, tracee.process, tracee.world.memory.tid);

        json_t *frames = script_frames(&tracee.engine, tracee_walk(&tracee));

        ptrace(PTRACE_DETACH, tracee.thread.key.tid, NULL, pending);
        json_dumpf(frames, stdout, 0);
        json_decref(frames);
        putchar('\n');
        fflush(stdout);
    }
    return 0;
}
