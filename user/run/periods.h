/* --every: a file for each period. */
#pragma once

#include "run/loop.h"
#include "run/recording.h"

struct kept_file {
    const struct output *series; /* the -o that it was written for */
    char *path;
};

struct periods {
    struct recording *recording;
    u64 start_time_ns; /* of the first, since 1970 */
    u64 index;
    u64 unwritten_files;
    bool is_out_of_room;
    ARRAY(struct kept_file) written; /* with --keep, the oldest first */
    struct table earlier_counts;
};

/* Finds out before recording whether the files can be written. Logs a failure. */
int periods_check(const struct run_config *config);

struct loop_task periods_start(struct periods *periods, struct recording *recording);

/* For when recording has stopped. Writes the last one, and returns an exit status. */
int periods_finish(struct periods *periods);
