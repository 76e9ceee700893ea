/* Shared by the files that implement prober.h. */
#pragma once

#include "probe/matching.h"
#include "probe/overhead.h"
#include "probe/prober.h"

struct attached {
    const struct plan *plan;
    struct uprobe_links *links;
};

/* Uprobes belong to a thread, so they outlast an exec. */
struct probed_process {
    struct process *process;
    pid_t tid;
    bool is_named;
    bool is_starting;
    u64 since;
    section_set awaited; /* whose file is not mapped yet */
    ARRAY(struct attached) attached;
};

struct prober {
    const struct probe_spec *spec;
    struct processes *processes;
    struct kernel *kernel;
    struct planner planner;
    struct overhead overhead;
    struct interpreter interpreter;
    section_set user_sections;
    section_set optional_sections; /* allocators and hooks: the tracer's own, which a target need
                                      not have */
    struct matcher matcher;
    ARRAY(struct probed_process *) probed;
    struct probe_totals totals;
    u64 start_time;
    u64 unfollowed_forks;
    bool is_detached;
};

/* Returns the sections that the files have. */
section_set probed_attach_files(struct prober *prober, struct probed_process *probed,
                                const struct file_list *files, const struct file *program);

/* Attaches to all that the process had mapped at its last scan. */
void probed_attach_mapped(struct prober *prober, struct probed_process *probed);

void probed_configure(struct prober *prober, const struct probed_process *probed);
void probed_detach(struct prober *prober, struct probed_process *probed);
