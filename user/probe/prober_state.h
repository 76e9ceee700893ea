/* Shared by the files that implement prober.h. */
#pragma once

#include "probe/matching.h"
#include "probe/prober.h"
#include "probe/windows.h"

struct attached {
    const struct plan *plan;
    struct uprobe_links *links; /* null while the process waits, or if attaching failed */
};

/* Uprobes belong to a thread, so they outlast an exec. */
struct probed_process {
    struct process *process;
    pid_t tid;
    bool is_named;
    bool is_starting;
    bool is_loading;         /* it has been executed, and no scan has yet seen all its libraries */
    bool knows_next_program; /* a command's, whose libraries were found ahead */
    size_t module_count;     /* at the last scan */
    bool is_admitted;        /* its probes are in. See admission.c */
    bool was_left_out;
    u64 attach_ns; /* the CPU time that attaching them took */
    u64 since;
    section_set awaited; /* whose file is not mapped yet */
    ARRAY(struct attached) attached;
};

struct prober {
    const struct probe_spec *spec;
    struct processes *processes;
    struct kernel *kernel;
    struct planner planner;
    struct overhead *overhead;
    struct interpreter interpreter;
    section_set user_sections;
    section_set optional_sections; /* allocators and hooks: the tracer's own, which a target need
                                      not have */
    struct matcher matcher;
    struct windows windows;
    ARRAY(struct probed_process *) probed;
    struct probe_totals totals;
    u64 start_time;
    u64 unprobed_forks;  /* when their breakpoints were last cleared */
    s64 stall_credit_ns; /* how long attaching and detaching may still hold up forks */
    u64 credited_at;
    u64 admitted_for; /* the time of the reading of the cost that admission last went by */
    bool is_detached;
};

/* Returns the sections that the files have. */
section_set probed_attach_files(struct prober *prober, struct probed_process *probed,
                                const struct file_list *files, const struct file *program);

/* Attaches to all that the process had mapped at its last scan. */
void probed_attach_mapped(struct prober *prober, struct probed_process *probed);

void probed_configure(struct prober *prober, const struct probed_process *probed);

/* The first puts in the probes of all the files that it has, and of later ones. The second takes
 * them out, and the third also forgets those files. */
void probed_admit(struct prober *prober, struct probed_process *probed);
void probed_evict(struct prober *prober, struct probed_process *probed);
void probed_detach(struct prober *prober, struct probed_process *probed);

/* Admits a process that has something to probe if there is room, and else counts it as left out. */
void admission_consider(struct prober *prober, struct probed_process *probed);

/* Before the recording. These two consider those first that have just used the most CPU. */
void admission_start(struct prober *prober);

/* Admits processes that have run since the last reading, in place of idle ones if need be. */
void admission_poll(struct prober *prober);

/* Counts time in which the kernel held up every fork on the machine. */
void admission_charge(struct prober *prober, u64 ns);
