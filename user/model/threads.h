/* The threads that were sampled: their names and totals. */
#pragma once

#include "model/processes.h"

/* A stand-in that has the counts of a process's forgotten threads. */
#define ENDED_THREADS_TID UINT32_MAX

struct thread {
    u32 id; /* for threads_by_id() */
    struct thread_key key;
    struct process *process;
    char comm[COMM_SIZE];
    char *script_name; /* the interpreter's name for it, or null */
    u64 thread_pointer;
    bool runs_scripts;
    u64 name_time; /* when the name is next read */
    u64 name_interval;
    u64 counts[THREAD_COUNT_COUNT];
    u64 retired_counts[THREAD_COUNT_COUNT]; /* the part of those whose entry was removed */
    bool has_ended;
    u32 unwalked_ticks;      /* that wait for its next stack */
    struct sample last_tick; /* its trace is TABLE_NONE until there is one */
    bool is_in_a_trace;      /* during a sweep */
    u8 idle_sweeps;
};

struct threads {
    struct processes *processes;
    struct table by_key;
    struct table ids; /* by address; unlike those of `by_key`, these outlast a sweep */
    ARRAY(struct thread_key) young; /* whose interpreter has not named them yet */
    u32 count_when_untracked;
};

static inline struct kernel *threads_kernel(const struct threads *threads)
{
    return threads->processes->files->kernel;
}

void threads_init(struct threads *threads, struct processes *processes);
void threads_free(struct threads *threads);

/* Finds or adds the sample's thread, and keeps its names current. */
struct thread *threads_on_sample(struct threads *threads, const struct sample_record *sample);

/* Adds it if it is new, with this name, which may be null. */
struct thread *threads_get(struct threads *threads, const struct thread_key *key,
                           const char comm[COMM_SIZE]);

struct thread *threads_by_id(const struct threads *threads, u32 id);

/* A stand-in with no tid, for what belongs to a process and to none of its threads. */
struct thread *threads_of_process(struct threads *threads, const struct process *process);

/* Tries again to name new threads, which may sleep and send no other sample. Returns how soon it
 * should be called again. */
u64 threads_name_young(struct threads *threads);

/* Makes room in the kernel's map when many threads have come since the last time. */
void threads_untrack_ended(struct threads *threads);

/* Brings every thread's counts and name up to date. */
void threads_update(struct threads *threads);

/* For a sweep. The first forgets those that nothing has asked for, and no trace has. The second
 * forgets the rest of each process that is gone, and adds its counts to `counts`. */
void threads_forget_idle(struct threads *threads);
void threads_forget_gone(struct threads *threads, u64 counts[THREAD_COUNT_COUNT]);

struct ranked_thread {
    const struct thread *thread;
    u64 value;
};

struct thread_list {
    ARRAY(struct ranked_thread) all;
};

/* Those that have any of it, the highest first. */
struct thread_list threads_ranked(const struct threads *threads, enum thread_count by);
void thread_list_sort(struct thread_list *list);

const char *thread_name(const struct thread *thread);
