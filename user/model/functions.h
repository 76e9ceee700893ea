/* Script functions, and the names of contexts and phases. BPF knows them by key; here equal ones
 * are one, in whichever process. */
#pragma once

#include "model/processes.h"

struct function {
    u32 id;
    enum runtime_id runtime;
    const struct function *inlined_into;
    const char *name;
    const char *file;
    const void *lines;
    size_t lines_size;
    u32 first_line;
    bool is_internal;
    bool is_marker;
    bool hosts_scripts;            /* it is part of another runtime's interpreter */
    bool is_native;                /* named by --func */
    bool is_stub;                  /* generated code that is no script's */
    runtime_mask loading_runtimes; /* those that may have loaded more code if it runs */
    enum function_role role;
    enum tier tier;
};

struct functions {
    struct table by_key;
    struct table by_content;
    struct table by_call;
    const struct process *adding_for; /* see functions_add() */
    struct table added;               /* by image and key */
    u64 changes;                      /* rises when a key or an id may mean another function */
    bool have_guest_calls;
};

void functions_init(struct functions *functions);
void functions_free(struct functions *functions);

/* What a record tells of its process. */
struct function_news {
    u64 allocator;
    u32 loading_runtimes; /* a bit for each of which more code may have been loaded */
    bool is_marker;
};

struct function_news functions_on_record(struct functions *functions, const struct process *process,
                                         const struct function_record *record,
                                         const struct memory *memory);

/* Null if its record was lost or unreadable. The result is valid until a sweep. */
const struct function *functions_find(const struct functions *functions, u64 key);

/* For one that BPF knows nothing of. Frees what `read` holds, and returns a key. That is
 * valid for as long as the process in `adding_for` is known, or for ever if that is null. */
u64 functions_add(struct functions *functions, enum runtime_id runtime,
                  struct script_function *read);

/* A frame's function under the name that its call gives it. `caller` may be null. */
const struct function *functions_as_called(struct functions *functions,
                                           const struct function *callee, const struct frame *frame,
                                           const struct frame *caller);

const struct function *functions_by_id(const struct functions *functions, u32 id);

/* For a name that BPF need not read. Returns the key for BPF to use. */
u64 functions_add_fixed(struct functions *functions, enum runtime_id runtime, const char *name,
                        bool is_native);

/* For a sweep. The second drops the keys that are no longer used, and completes `marks`, which has
 * a place for each function's id. */
void functions_use_key(struct functions *functions, u64 key);
void functions_sweep_keys(struct functions *functions, const struct processes *processes,
                          bool *marks);
