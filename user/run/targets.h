/* The processes that the command line names, and whether they have ended. */
#pragma once

#include "run/selection.h"
#include "stack/engine.h"
#include "probe/prober.h"
#include "target/command.h"

struct watched_process {
    pid_t pid;
    int fd; /* polls readable at its end; then -1 */
};

struct targets {
    ARRAY(struct watched_process) processes;
    struct command command;
    const struct file *program; /* the one that the command will most likely run, or null */
    bool is_command;
    bool follows_children;
    struct selection selection;
    size_t member_count; /* beside the watched processes, at attach */
    u64 skipped_events;  /* as of the last check, and when that was */
    u64 checked_at;
};

/* These log a failure. A command is forked by the first, and runs after the last.
 * `prober` may be null. */
int targets_open(struct targets *targets, const struct run_config *config);
int targets_follow(struct targets *targets, struct model *model, struct prober *prober);
/* An interpreter's first stacks, and counts by context, need the runtime to be known from the
 * program's first instruction. The program then waits for `engine` to find it. */
int targets_start(struct targets *targets, struct engine *engine, bool counts_by_context);

/* While recording: looks for new members if the kernel may have skipped the report of a fork. */
void targets_recover(struct targets *targets, struct model *model, struct prober *prober);

/* For a watched process whose descriptor has polled readable. */
void targets_note_end(struct targets *targets, struct kernel *kernel,
                      struct watched_process *ended);

/* Whether the watched processes have all ended, or the cgroups have all been removed. Names and the
 * whole machine never end. */
bool targets_have_ended(const struct targets *targets);

/* Gives a command up to `patience_ms` to end, and one that needs its terminal all the time that it
 * takes. Returns its status, or 0 if there is none. */
int targets_exit_status(const struct targets *targets, int patience_ms);
void targets_close(struct targets *targets);
