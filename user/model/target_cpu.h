/* The CPU time of the target's processes, by the kernel's own accounting. */
#pragma once

#include "base/table.h"
#include "record.h"

#include <sys/types.h>

struct cpu_account {
    pid_t parent;       /* 0 if it is not known to be the target's */
    u64 own_ns;         /* these two are what has been counted, or was there before the start */
    u64 reaped_ns;      /* of its children that have ended */
    u64 seen_reaped_ns; /* during a reading: the kernel's figure, or 0 if that cannot be used yet */
    bool has_reaped;
    u64 recent_ns; /* between the last two readings */
    u64 ran_at;    /* the last reading that found it to have run, or when it was added */
};

struct target_cpu {
    struct table by_pid;
    u64 total_ns;             /* from the start to the last reading */
    bool leaves_out_children; /* so what a process has reaped is not the target's */
};

void target_cpu_init(struct target_cpu *cpu);
void target_cpu_free(struct target_cpu *cpu);

/* For a process that has run before. Only what it uses from now on counts. */
void target_cpu_add(struct target_cpu *cpu, pid_t pid);

/* `parent` is the pid that has forked, for that event. */
void target_cpu_on_event(struct target_cpu *cpu, const struct process_record *record, pid_t parent);

/* Brings the accounts up to date, and returns the total. */
u64 target_cpu_read(struct target_cpu *cpu);

/* Zeros if it has ended. */
struct cpu_account target_cpu_of(const struct target_cpu *cpu, pid_t pid);
