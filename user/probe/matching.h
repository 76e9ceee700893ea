/* Which of a process's files each section is for, and what to say when it is in none. */
#pragma once

#include "model/processes.h"
#include "probe/library_search.h"
#include "probe/plan.h"

struct matcher {
    const struct planner *planner;
    const struct file *guesses[MAX_PROBE_SECTIONS]; /* what a section's `binary` was found as */
};

/* The program first. */
void matcher_list_mapped(const struct process *process, struct file_list *files);

/* Adds the files that a `binary` may come to mean, although they are not listed. */
void matcher_add_guesses(struct matcher *matcher, const struct process *process,
                         const struct file *program, struct file_list *files);

section_set matcher_sections_for(const struct matcher *matcher, const struct file *file,
                                 bool is_program);

/* A section whose `binary` is among the files must be found there. If one of `missing` is such,
 * logs it and returns true. */
bool matcher_report_missing(const struct matcher *matcher, const struct file_list *files,
                            section_set missing);
