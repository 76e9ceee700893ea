/* What BPF and user space share for the event wall. */
#pragma once

#include "memory_events.h"

#define MAX_COPIED_PAGES 8192
#define MAX_WANTED_PAGES 64 /* in one round; the other threads wait their turn */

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
};

/* The tracer writes `start`, `search_start` and `can_defer`. */
struct wall_control {
    u64 start;          /* time counts from here; until it is set, threads are only followed */
    u64 search_start;   /* of the search for sleeping threads that is under way */
    u64 wants_to_defer; /* stacks have gone over their budget */
    u64 can_defer;      /* the program for the end of system calls is attached */
};

/* BPF cannot read another thread's memory in a walk, so it asks the tracer for copies. */
struct page_key {
    u64 pid;
    u64 address;
};

struct page_copy {
    u64 address; /* in the tracer */
    u64 size;    /* from the page's start; 0 if it cannot be read */
};

struct wanted_page {
    struct page_key key;
    u64 tid;
};

struct wanted_pages {
    u64 count;
    u64 is_shared; /* two walks lack the same page, so the rest most likely would too */
    struct wanted_page pages[MAX_WANTED_PAGES];
};
