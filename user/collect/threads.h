/* The threads that were sampled: their names and totals. */
#pragma once

#include "collect/processes.h"

struct thread {
    u32 id; /* in the table */
    struct thread_key key;
    struct process *process;
    char comm[COMM_SIZE];
    char *script_name; /* the interpreter's name for it, or null */
    u64 thread_pointer;
    bool runs_scripts;
    u64 name_time; /* when the name is next read */
    u64 name_interval;
    u64 ticks;         /* as the kernel counted them */
    u64 retired_ticks; /* the part of those whose entry was removed */
    u32 last_stack;
    u8 last_status;
};

struct threads {
    struct processes *processes;
    struct table by_key;
    u32 count_at_sweep;
};

void threads_init(struct threads *threads, struct processes *processes);
void threads_free(struct threads *threads);

/* Finds or adds the sample's thread, and keeps its names current. */
struct thread *threads_on_sample(struct threads *threads, const struct sample_record *sample);

/* Adds it, with this name, if it is new. */
struct thread *threads_get(struct threads *threads, const struct thread_key *key,
                           const char comm[COMM_SIZE]);

/* Makes room in the kernel's map when many threads have come since the last time. */
void threads_sweep(struct threads *threads);

/* Brings every thread's ticks and name up to date. */
void threads_update(struct threads *threads);

const char *thread_name(const struct thread *thread);
