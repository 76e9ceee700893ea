/* What BPF and user space share for the event wall. */
#pragma once

#include "record.h"

#define MAX_COPIED_PAGES 8192
#define MAX_WANTED_PAGES 64 /* in one round; the other threads wait their turn */
#define KNOWN_WAITS 4

/* In the order of the tally's values from TALLY_RUNNING on. */
enum wall_state {
    WALL_RUNNING,
    WALL_RUNNABLE,
    WALL_BLOCKED,
    WALL_GIL,
    WALL_STATE_COUNT,
};

/* A place where the thread has left the CPU before. */
struct known_wait {
    u64 signature;
    u64 stack;
    u64 awaits_gil;
};

/* Keyed by the address of its task. */
struct wall_thread {
    struct thread_key key;
    u64 since;
    u64 stack; /* a key; 0 while it runs, or if it is not known */
    u64 debt_ns;
    u8 state;
    bool needs_stack; /* it was off the CPU when it was found */
    bool is_reused;
    u8 next_wait;
    struct known_wait waits[KNOWN_WAITS];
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
