/* The slow part of loading a file, done on another thread: its unwind table, and the search for
 * interpreters in it. The thread that reads the ring buffer must stay free meanwhile, as a
 * short-lived process can only be looked at while it exists.
 *
 * The two threads need no lock. A load shares nothing with the rest of the tracer until it is done.
 */
#pragma once

#include "runtime/runtime.h"
#include "state.h"

#include <pthread.h>
#include <stdatomic.h>

struct file_load {
    u64 key;
    struct elf_file *elf;
    const struct elf_file *debug; /* may be null */
    struct unwind_table unwind;
    struct unwind_rules rules; /* its own, to which the table's rows refer */
    struct interpreter *interpreters[RUNTIME_COUNT];
    atomic_bool is_done;
};

/* A zeroed one is idle. */
struct file_loader {
    ARRAY(struct file_load) queued;
    ARRAY(struct file_load) batch; /* what the thread was given */
    size_t next;                   /* in the batch, to be returned */
    pthread_t thread;
    bool has_thread;
};

/* Returns the next load that is done, which is valid until the next call. Null if there is none
 * yet. If `waits`, null means that none is left, and the caller's own thread does the work. */
struct file_load *file_loader_next(struct file_loader *loader, bool waits);
