/* Turns sections into what the kernel needs for one file: sites, each with its actions. */
#pragma once

#include "model/functions.h"
#include "probe/slots.h"
#include "kernel/uprobes.h"
#include "probe/points.h"

struct plan {
    const struct file *file;
    u32 found_function;
    section_set sections; /* those that were wanted and are in the file */
    section_set refused;  /* those that are in the file, and cannot be probed */
    u32 slots;            /* a bit for each counter that its probes keep */
    bool is_go;
    ARRAY(struct uprobe) uprobes;
};

struct planner {
    const struct probe_spec *spec;
    struct files *files;
    struct functions *functions;
    struct counter_slots *slots; /* null without statistics */
    struct table plans;
};

void planner_init(struct planner *planner, const struct probe_spec *spec, struct files *files,
                  struct functions *functions, struct counter_slots *slots);
void planner_free(struct planner *planner);

/* Forgets the plans of files that have been let go. A plan with probes stays, as its actions are in
 * the kernel. */
void planner_forget_empty_plans(struct planner *planner);

/* Made once and kept. A refusal is logged; a section whose points are missing is left out. */
const struct plan *planner_plan(struct planner *planner, const struct file *file,
                                section_set wanted, u32 found_function);

/* Logs which point of a section none of the files has, with the names that come nearest. */
void planner_explain_missing(const struct planner *planner, const struct section *section,
                             const struct file *const *files, size_t count);
