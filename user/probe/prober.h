/* Keeps the spec's probes attached to the target's processes, as they load files, fork and exit. */
#pragma once

#include "model/model.h"
#include "probe/plan.h"

struct probe_totals {
    struct probe_counters counters;
    u64 late_attachments; /* made when the code may already have run */
    u64 missed_attachments;
    u64 left_out_processes; /* for some or all of the time */
    bool were_too_costly;
    bool are_windowed;
    section_set never_attached;
    bool has_failed;
};

/* `slots` is null without statistics. Logs a failure and returns null. */
struct prober *prober_new(const struct probe_spec *spec, struct model *model,
                          struct counter_slots *slots);
void prober_free(struct prober *prober);

/* For a process that the user named. For one that is yet to run `program` (which may be null), the
 * probes go in ahead. Logs why, and returns false, if a section cannot be probed there. */
bool prober_add_process(struct prober *prober, struct process *process, bool awaits_exec,
                        const struct file *program);

/* For one that was found in the target. It need not have what is to be probed. */
void prober_add_member(struct prober *prober, struct process *process);

/* Puts the probes in. Logs a failure and returns false. */
bool prober_start(struct prober *prober);

/* Zeros if `prober` is null. */
struct probe_totals prober_totals(const struct prober *prober);

/* Whether any probe's events may have been missed. */
bool probe_totals_are_partial(const struct probe_totals *totals);
bool probe_totals_saw_frees(const struct probe_totals *totals, const struct probe_spec *spec);

void prober_finish(struct prober *prober);
