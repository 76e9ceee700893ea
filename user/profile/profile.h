/* A finished profile: the one thing that every output reads. It is shaped like pprof's, and all
 * its parts are interned, so they refer to each other by ids counted from 0. */
#pragma once

#include "base/table.h"
#include "base/units.h"
#include "profile/moments.h"
#include "profile/timeline.h"

#define MAX_SAMPLE_TYPES 16
#define PROFILE_NO_MAPPING UINT32_MAX

/* In a comparison, the base's samples have this label, as they have in pprof's own. */
#define PROFILE_BASE_LABEL "pprof::base"

/* With the pid, this label tells a process from those of other machines. It is a number. */
#define PROFILE_BOOT_LABEL "boot"

/* Such a sample's values count from this time, in ms, so each is a level. */
#define PROFILE_SINCE_LABEL "counted_since"

/* The unit of counts that have fractions. */
#define PROFILE_FRACTION_UNIT "millionths"
#define PROFILE_FRACTIONS 1000000

enum function_kind {
    FUNCTION_NATIVE,
    FUNCTION_SCRIPT,
    FUNCTION_KERNEL,
    FUNCTION_MARKER, /* in brackets: stands for something else */
    FUNCTION_PLAIN,  /* from a file that does not say which kind it is */
};

extern const char *const function_kind_names[];

/* What two functions must share to be shown as one. */
enum function_identity {
    SAME_DEFINITION,
    SAME_NAME_AND_FILE, /* lines, folders and binaries change between versions of a program */
    SAME_NAME,          /* folded stacks hold nothing else */
};

/* In these structs `name`, `file`, `key` and the like are ids of strings. String 0 is empty. */
struct profile_function {
    u32 name;
    u32 file;
    u32 first_line;
    u32 kind;
    u32 binary; /* the path of the native file */
};

struct profile_line {
    u32 function;
    u32 line;
};

struct profile_location {
    u64 address;
    u32 mapping;
    u32 line_count;
    struct profile_line lines[]; /* the innermost inlined function first */
};

struct profile_mapping {
    u64 start;
    u64 end;
    u64 offset;
    u32 file;
    u32 build_id;
};

/* A number if `text` is 0. */
struct profile_label {
    u32 key;
    u32 text;
    s64 number;
    u64 unit; /* of the number; wide, so that no padding is interned */
};

struct profile_sample_type {
    u32 name;
    u32 unit;
};

/* A view of one sample. */
struct profile_sample {
    const u32 *locations; /* leaf first */
    size_t location_count;
    u32 label_set;
    const s64 *values;
};

struct profile {
    struct table strings;
    struct table functions;
    struct table locations;
    struct table label_sets;
    struct table samples;
    ARRAY(struct profile_mapping) mappings; /* the main program first */
    ARRAY(u32) comments;
    struct profile_sample_type sample_types[MAX_SAMPLE_TYPES];
    u32 sample_type_count;
    u32 default_sample_type;
    u32 title;
    u32 folded_sample_type;                 /* for formats that hold one */
    struct profile_sample_type period_type; /* if it has no name, the default sample type */
    u64 period;
    u64 start_time_ns;
    u64 duration_ns;
    struct timeline timeline;
    struct moments moments; /* in order; their times count from the start */
    enum function_identity identity;
    ARRAY(u32) same_functions; /* these two are from profile_match(); see there */
    ARRAY(u32) same_files;
    bool needs_distinct_addresses; /* for a reader that knows a location by its address */
    bool is_comparison;
};

struct profile *profile_new(void);
void profile_free(struct profile *profile);

/* Bytes that are not UTF-8 become U+FFFD. Null gives the empty string. */
u32 profile_add_string(struct profile *profile, const char *text);
/* All types come before the first sample. */
void profile_add_sample_type(struct profile *profile, const char *name, const char *unit);
u32 profile_add_function(struct profile *profile, const struct profile_function *function);
u32 profile_add_location(struct profile *profile, u32 mapping, u64 address,
                         const struct profile_line *lines, size_t count);
u32 profile_add_marker(struct profile *profile, const char *name);
void profile_add_comment(struct profile *profile, const char *text);
u32 profile_add_labels(struct profile *profile, const struct profile_label *labels, size_t count);

/* Adds to the sample with the same stack and labels, if there is one. Returns its id. */
u32 profile_add_sample(struct profile *profile, const struct profile_sample *sample);

const char *profile_string(const struct profile *profile, u32 id);
const struct profile_function *profile_function(const struct profile *profile, u32 id);
const struct profile_location *profile_location(const struct profile *profile, u32 id);
const struct profile_label *profile_labels(const struct profile *profile, u32 set, size_t *count);
const struct profile_label *profile_find_label(const struct profile *profile, u32 set,
                                               const char *key);
struct profile_sample profile_sample(const struct profile *profile, u32 id);

bool profile_is_base(const struct profile *profile, u32 label_set);
bool profile_has_kind(const struct profile *profile, enum function_kind kind);

/* Whether the type says what there is at one moment, and not what has happened. */
bool profile_is_level(const struct profile *profile, u32 sample_type);

/* Sets to 0 the types that have a bit in `types`, in the samples whose labels `applies` is true
 * for, or in all if it is null. A sample with no value left goes. */
typedef bool profile_labels_fn(void *context, u32 label_set);

void profile_clear_values(struct profile *profile, u32 types, profile_labels_fn *applies,
                          void *context);

/* Gives the first sample type, a count, the unit PROFILE_FRACTION_UNIT. False if it is too large.
 */
bool profile_allow_fractions(struct profile *profile);
bool profile_has_fractions(const struct profile *profile, u32 sample_type);

/* By name, in any letter case; -1 if there is none. */
int profile_find_sample_type(const struct profile *profile, const char *name);

static inline u32 profile_sample_count(const struct profile *profile)
{
    return table_count(&profile->samples);
}

/* A native function's lines can lie in several files, and pprof then needs a function for each.
 * Returns, for every function, the first that is the same one. The caller frees it. */
u32 *profile_unify_functions(const struct profile *profile);

struct profile_stack {
    ARRAY(struct profile_line) lines;
};

/* Replaces `stack` with a sample's frames from the root on, inlined functions included. */
void profile_expand(const struct profile *profile, const struct profile_sample *sample,
                    struct profile_stack *stack);

bool profile_stack_has(const struct profile *profile, const struct profile_sample *sample,
                       const char *name);

/* The text of a label of the sample; empty if it has none. */
const char *profile_label_text(const struct profile *profile, const struct profile_sample *sample,
                               const char *key);

/* What to make frames of, in formats that have no labels or no lines. */
struct grouping {
    ARRAY(const char *) keys; /* the labels to put at the root of each stack */
    bool splits_lines;
};

/* A `for` in which `sample` is each struct profile_sample in turn. */
#define profile_for_each_sample(sample, profile)                                                   \
    for (u32 next_ = 0, once_ = 1; once_; once_ = 0)                                               \
        for (struct profile_sample sample; next_ < profile_sample_count(profile) &&                \
                                           ((sample) = profile_sample(profile, next_++), true);)
