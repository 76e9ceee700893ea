/* What BPF and user space share for the event wall. */
#pragma once

#include "memory_events.h"
#include "unwind.h"

/* In the order of the tally's values from TALLY_RUNNING on. */
enum wall_state {
    WALL_RUNNING,
    WALL_RUNNABLE,
    WALL_BLOCKED,
    WALL_GIL,
    WALL_STATE_COUNT,
};

/* Keyed by the address of its task. */
struct wall_thread {
    struct thread_key key;
    u64 since;
    u64 left_cpu_at;
    u64 stack; /* a key; 0 while it runs, or if it is not known */
    u8 state;
    bool needs_stack; /* it is off the CPU, and left it with no stack taken */
    bool is_deferred; /* its time off the CPU gets a stack at the end of its system call */
    u64 deferred_ns[WALL_STATE_COUNT];
    u64 deferred_place; /* tells that system call from a later one */
    struct sampler sampler;
    u64 preempted_stack; /* the last that was taken at a preemption, and when */
    u64 preempted_at;
    u64 unsent_ns; /* of waits that were too short for the time axis */
};

/* The tracer writes `start` and `can_defer`. */
struct wall_control {
    u64 start;          /* time counts from here; until it is set, threads are only followed */
    u64 wants_to_defer; /* stacks have gone over their budget */
    u64 can_defer;      /* the program for the end of system calls is attached */
};

/* A thread that is off the CPU with no stack. BPF cannot read another thread's memory in a walk, so
 * the tracer walks it, and hands this back with the last two fields set. */
struct sleeper {
    struct stopped_thread thread;
    u64 task;
    u64 left_cpu_at;
    u64 stack;
    u64 awaits_gil;
};
