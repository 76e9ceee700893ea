/* What a runtime can tell of its contexts and threads, and the probes that it wants for that. */
#pragma once

#include "base/array.h"
#include "probe.h"
#include "profile/measures.h"
#include "target/memory.h"

#define MAX_READING_MEASURES 40

enum subject {
    SUBJECT_CONTEXT,
    SUBJECT_THREAD,         /* by the tid that the process sees */
    SUBJECT_THREAD_POINTER, /* a thread, by its pthread_t */
    SUBJECT_PROCESS,
};

/* Counters run from the start of their subject. Sizes are plus one, and 0 is unknown. */
struct reading {
    enum subject subject;
    u64 id;
    u64 serial;
    u64 label; /* an address for read_function(), which gives a context's name */
    u64 used_bytes;
    u64 allocated_bytes;
    u64 objects;
    u64 peak_bytes;
    bool is_lower_bound; /* the sizes and the gauges */
    bool is_closed;
    bool has_no_ticks;   /* so its CPU time is not known */
    bool is_unmeasured;  /* it is there, and its last sizes stand */
    bool may_be_of_next; /* only a hook can tell whether another has had its id since */
    bool is_final;       /* the process is exiting */
    size_t count;
    struct measure measures[MAX_READING_MEASURES];
};

static inline void reading_add(struct reading *reading, enum measure_kind kind, const char *name,
                               u64 value)
{
    if (reading->count < MAX_READING_MEASURES)
        reading->measures[reading->count++] =
            (struct measure){.name = name, .value = value, .kind = kind};
}

struct known_context {
    u64 id;
    u64 serial;
    u64 thread_pointer; /* of the thread that was last seen to run it, or 0 */
};

struct reading_sink {
    void (*take)(void *context, const struct reading *reading, const struct memory *memory);
    void *context;
    /* For a runtime that keeps no list of its contexts: those that ticks and probes have found. */
    const struct known_context *known;
    size_t known_count;
    u64 heap_limit; /* a costly measurement may end once it is past this; 0 if there is none */
};

enum hook_need {
    HOOK_FOR_STATISTICS = 1, /* a rare boundary */
    HOOK_FOR_EXACT = 2,
    HOOK_FOR_BUDGETS = 4,
};

/* A probe that runs the runtime's NAME_hook. */
struct hook {
    const char *name;
    u32 function; /* offsets in the file */
    u32 semaphore;
    u8 id;
    u8 need;
    u8 argument_count;
    u32 function_size; /* for one of Go's, which may have neither a symbol nor CFI */
    bool is_go;
    bool wants_result;
    bool waits_for_writes;   /* and for all that the function stores */
    bool counts_for_threads; /* and not for contexts */
    const char *counters[2];
};

struct hooks {
    ARRAY(struct hook) all;
    u64 words[HOOK_WORDS];
};
