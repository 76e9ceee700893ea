/* The user half of a runtime. Its other half is a walker in bpf/runtime/. */
#pragma once

#include "base/buffer.h"
#include "binary/elf_file.h"
#include "binary/unwind_table.h"
#include "profile/tiers.h"
#include "runtime/allocator.h"
#include "runtime/statistics.h"
#include "runtime/tasks.h"

struct graph;

#define MAX_VERSION_SIZE 48

/* Flags for a native function, all of whose callees work for a garbage collector or a compiler. */
#define FRAME_COLLECTOR 0x80
#define FRAME_COMPILER 0x81

struct interpreter_code {
    struct code_range range;
    u8 flag; /* FRAME_EVALUATOR, FRAME_DISPATCH, FRAME_COLLECTOR or FRAME_COMPILER */
};

/* What a runtime learned from one file. A runtime's own struct starts with this. */
struct interpreter {
    char version[MAX_VERSION_SIZE]; /* such as "CPython 3.12" */
    const char *refusal;            /* if its stacks cannot be read: why not, and what would help */
    const char *advice; /* what its process must do for its generated code to have names */
    const char *caveat; /* what cannot be told of it, although it is not refused */
    struct interpreter_code code[48];
    size_t code_count;
    /* Code in the file that the runtime's own compiler made. NAME_step unwinds its frames. */
    struct code_range generated;
};

/* A file as one process has it loaded. */
struct loaded_file {
    const struct elf_file *elf;
    const struct interpreter *interpreter;
    u64 bias;
};

struct loaded_files {
    struct loaded_file program; /* its `elf` is null if it is not known */
    /* The files of one runtime. The program comes first if it is one of them. */
    const struct loaded_file *interpreters;
    size_t count;
};

/* A runtime in one process. A forked child starts with a copy. */
struct runtime_instance {
    const struct interpreter *interpreter;
    struct runtime_config config; /* all zero tells the walker to find nothing */
    u64 notes[48];                /* the runtime's own */
    /* The runtime has not loaded all its code, and is attached again when more of that is seen. */
    bool is_partial;
    /* The runtime counts as partial again once a marker stands for one of its functions. */
    bool has_stand_ins;
};

enum attach_result {
    ATTACH_DONE,
    ATTACH_NOT_READY,
    ATTACH_MISMATCH, /* the process's memory is not laid out as expected */
};

/* For a runtime that compiles its guests' functions into its own. */
enum function_role {
    ROLE_PLAIN,
    ROLE_INTERPRETER, /* it is left out beside guests */
    ROLE_CALLS_GUEST, /* and each of its frames runs one */
    ROLE_GUEST,       /* with no name if it could not be read */
    ROLE_GUEST_LOOP,  /* it goes on with the call of the next guest further out */
};

struct script_function {
    struct buffer name;
    struct buffer file;
    struct buffer lines; /* in a form that only the runtime reads */
    u64 allocator; /* a context's function that allocates, for a runtime whose hosts choose it */
    u32 first_line;
    bool is_internal;                     /* the language's own tracebacks leave it out */
    bool is_marker;                       /* in brackets: it stands for something else */
    struct script_function *inlined_into; /* may be null; it is freed with this one */
    bool is_stub;                         /* generated code that is no script's */
    enum function_role role;
    enum tier tier;
};

/* The `lines` of a function and of its caller, which are empty if it has none. */
struct script_call {
    struct reader callee;
    struct reader caller;
    u32 details; /* the callee's position, from CALL_DETAIL_SHIFT on */
    u32 caller_position;
};

struct region_sink {
    void (*take)(void *context, u64 start, u64 end, const char *category);
    void *context;
};

/* Only `line` is required, and read_function where there is a walker. */
struct runtime_ops {
    /* Null if the file holds no interpreter. The caller frees the result. */
    struct interpreter *(*detect)(const struct elf_file *file, const struct unwind_table *table);

    /* Fills in the instance's config. Called again when the process loads or unloads such a file.
     */
    enum attach_result (*attach)(struct runtime_instance *instance, const struct memory *memory,
                                 const struct loaded_files *files);

    /* Patterns for the interpreter's native functions that only pass a call along, then null. */
    const char *const *dispatch;

    /* Any native frame in its file may then be running its scripts. */
    bool has_no_evaluator;

    /* A pattern for the names of files that hold the runtime and no code of the user's. */
    const char *own_files;

    /* For an interpreter that is itself compiled script code: a pattern for its functions. Its
     * frames go in place of all those from the first that matches to the last. */
    const char *written_in;

    /* A pattern for functions whose sight tells that more of a partial runtime has been loaded.
     * Those of `written_in` do too. */
    const char *loaded_with;

    bool (*read_function)(const struct runtime_instance *instance, const struct memory *memory,
                          u64 address, struct script_function *function);

    /* For a runtime that has many keys for one function, and a function that is costly to read: a
     * number that is the same only if the result would be, or 0. */
    u64 (*identify_function)(const struct runtime_instance *instance, const struct memory *memory,
                             u64 address);

    /* The line for a position that the walker recorded. 0 if unknown. */
    u32 (*line)(const void *lines, size_t size, u32 first_line, u32 position);

    /* Its generated code saves its position only at calls, so the innermost line is unknown. */
    bool compiled_code_lags;

    /* For the label `tier`. Either all its frames are generated code, and each function has its own
     * tier, or else its generated code has this one. */
    bool compiles_frames;
    enum tier compiled_tier;

    /* For a language that names a function by its call. It keeps its own name if this adds none. */
    void (*name_call)(const struct script_call *call, struct buffer *name);

    /* For a function that an internal one has called. If it is the top level of a module that is
     * being imported, this adds a name that says which. */
    void (*name_imported)(const char *function, const char *file, struct buffer *name);

    bool (*read_thread_name)(struct runtime_instance *instance, const struct memory *memory,
                             u64 thread_pointer, bool is_main_thread, struct buffer *name);

    /* Whether the thread holds its interpreter's global lock. */
    bool (*holds_lock)(const struct runtime_instance *instance, const struct memory *memory,
                       u64 thread_pointer);

    /* For a runtime whose tasks come from a library: looks whether that has been loaded. Returns
     * true if it has changed the config. */
    bool (*find_tasks)(struct runtime_instance *instance, const struct memory *memory);

    /* Gives each task to the sink. `memory` has a cache. */
    enum task_listing (*read_tasks)(const struct runtime_instance *instance,
                                    const struct memory *memory, const struct task_sink *sink);

    /* What the user should know before probing this PROVIDER:NAME, or null. */
    const char *(*tracepoint_caveat)(const struct interpreter *interpreter, const char *name);

    /* For statistics: what its contexts are, such as "actor", and the phases that each can be in.
     */
    const char *context_kind;
    const char *const *phases;    /* the last is null */
    bool has_no_list;             /* of its contexts, so read_statistics() is told the known ones */
    bool contexts_have_own_heaps; /* whose allocations its hooks count, in place of malloc's */

    /* Reads all that there is of the live process. A context that it leaves out has closed. */
    void (*read_statistics)(struct runtime_instance *instance, const struct memory *memory,
                            const struct reading_sink *sink);

    /* For memory that its BPF half has sent with no key. `instance` may be null. */
    void (*read_report)(const struct runtime_instance *instance, const struct memory *memory,
                        u64 address, const struct reading_sink *sink);

    void (*hooks)(const struct interpreter *interpreter, const struct elf_file *file,
                  struct hooks *hooks);

    /* For -e heap: where its own heap takes more memory to allocate from, if the file tells. Those
     * run NAME_allocation_hook. The second names the `kind` that this has found, if it finds any.
     */
    void (*allocation_hooks)(const struct interpreter *interpreter, const struct elf_file *file,
                             struct hooks *hooks);
    bool (*name_allocated)(const struct runtime_instance *instance, const struct memory *memory,
                           u64 kind, struct buffer *name);

    /* Names the parts of the address space that are its own, for -e vmem. */
    void (*name_regions)(const struct runtime_instance *instance, const struct memory *memory,
                         const struct region_sink *sink);

    /* For -e objects: gives the graph the roots of each context, and runs it. This is called on
     * another thread. Returns false if the heap cannot be read, as before the runtime has started.
     */
    bool (*walk_objects)(const struct runtime_instance *instance, struct graph *graph);

    /* Why walk_objects() will never work in this process, or null. */
    const char *(*objects_refusal)(const struct runtime_instance *instance);

    /* Only such a walk tells the size of a context's heap. */
    bool sizes_contexts_by_walking;

    /* What of its memory does not come from malloc, and what shows that. */
    const char *own_heap;

    /* For a runtime of which a process runs one copy, though it may load several: whether this one
     * has been started. */
    bool (*has_started)(const struct memory *memory, const struct loaded_files *files);

    /* The allocator from which the runtime takes its objects, for --heap-objects. */
    const struct allocator *allocator;
};

extern const struct runtime_ops *const runtimes[RUNTIME_COUNT];

/* These say what a native function is to the interpreter. In the second, its cold part goes too. */
void interpreter_add_range(struct interpreter *interpreter, struct code_range range, u8 flag);
void interpreter_add_code(struct interpreter *interpreter, const struct elf_file *file,
                          const struct unwind_table *table, struct code_range function, u8 flag);

/* The address of a variable of the first interpreter, which has it at `linked`. 0 if it has none.
 * A program with its own interpreter may still load a second one, which then goes unused. */
u64 loaded_variable(const struct loaded_files *files, const char *name, u64 linked);

/* The address of the first interpreter's code at an offset in its file. */
u64 loaded_code(const struct loaded_files *files, u32 offset);

/* The linked address at which the file's .rodata first has these bytes, or 0. */
u64 runtime_find_constant(const struct elf_file *file, const void *bytes, size_t size);

bool runtime_is_dispatch(const struct runtime_ops *runtime, const char *function);

void script_function_free(struct script_function *function);
