/* What the user asked to probe: a probe file's sections, and the functions of --func. */
#pragma once

#include "base/array.h"
#include "probe.h"

/* The rest of the sections are the tracer's own. */
#define MAX_USER_SECTIONS (MAX_PROBE_SECTIONS - 16)

enum section_kind {
    SECTION_RUNTIME,
    SECTION_FRAME,
    SECTION_CONTEXT,
    SECTION_PHASE,
    SECTION_COUNTER,
    SECTION_ALLOC,
    SECTION_FREE,
    SECTION_FUNCTION,   /* --func */
    SECTION_JUMP,       /* a function of libc or libstdc++ that leaves frames without returning */
    SECTION_ALLOCATOR,  /* one that the tracer knows */
    SECTION_HOOKS,      /* a runtime's own probes */
    SECTION_SLOW_PATHS, /* where a runtime's own heap takes more memory to allocate from */
};

enum key {
    KEY_BINARY,
    KEY_ENTER,
    KEY_RETURN,
    KEY_UNWIND,
    KEY_CLOSE,
    KEY_AT,
    KEY_PAIRING,
    KEY_NAME,
    KEY_FILE,
    KEY_LINE,
    KEY_ID,
    KEY_HEAP,
    KEY_DEPTH,
    KEY_RETURN_DEPTH,
    KEY_UNWIND_DEPTH,
    KEY_IF,
    KEY_RETURN_IF,
    KEY_ADD,
    KEY_SIZE,
    KEY_ADDRESS,
    KEY_COUNT,
};

struct setting {
    char *text; /* null if it is not given */
    int line;
};

struct variable {
    char *name;
    struct setting value;
};

enum point_kind {
    POINT_SYMBOL,
    POINT_OFFSET,
    POINT_USDT,
};

struct point {
    enum key key; /* the one that it was given under */
    enum point_kind kind;
    char *name; /* a symbol, or PROVIDER:NAME */
    u64 offset;
};

struct section {
    enum section_kind kind;
    char *name; /* what follows the kind in the heading; may be empty */
    int line;
    struct setting settings[KEY_COUNT];
    ARRAY(struct variable) variables;
    ARRAY(struct point) points;
    enum probe_pairing pairing;
    enum probe_action_kind jump_action;
    u8 jump_flags;
    const struct allocator *allocator;
    enum runtime_id runtime;
};

static inline bool section_is_of_runtime(const struct section *section)
{
    return section->kind == SECTION_HOOKS || section->kind == SECTION_SLOW_PATHS;
}

struct probe_spec {
    char *path;         /* of the probe file, or null */
    char *runtime_name; /* or null */
    ARRAY(struct section) sections;
    bool ignores_frees;
    bool watches_objects; /* the interpreters' own allocators are probed too */
    bool allows_windows;  /* only the heap's profile needs the probes, and may be an estimate */
    u8 hook_needs;        /* enum hook_need */
};

/* These log a failure and return false. */
bool spec_read_file(struct probe_spec *spec, const char *path);
bool spec_add_function(struct probe_spec *spec, const char *binary_and_symbol);

/* Adds malloc and, if wanted, the runtimes' own allocators. */
void spec_add_allocators(struct probe_spec *spec);
void spec_add_slow_paths(struct probe_spec *spec);
/* Adds the runtimes' hooks that serve these needs. */
void spec_add_hooks(struct probe_spec *spec, u8 needs);
void spec_remove(struct probe_spec *spec, enum section_kind kind);

/* Adds the sections that watch longjmp, exceptions and swapcontext, if anything needs them. */
void spec_finish(struct probe_spec *spec);
void spec_free(struct probe_spec *spec);

/* A bit for each section of the spec. */
typedef u64 section_set;

/* `kinds` has a bit for each that is wanted. */
section_set spec_sections(const struct probe_spec *spec, u32 kinds);
section_set spec_slow_paths_of(const struct probe_spec *spec, enum runtime_id runtime);
bool spec_has(const struct probe_spec *spec, enum section_kind kind);

/* Logs a mistake at its place: a line of the file, or a --func. Returns false. */
bool spec_error(const struct probe_spec *spec, const struct section *section, int line,
                const char *format, ...) __attribute__((format(printf, 4, 5)));

/* For the probe file's reader: checks one section when all its keys are in. */
bool spec_complete_section(const struct probe_spec *spec, struct section *section);
void section_free(struct section *section);
extern const char *const key_names[KEY_COUNT];
