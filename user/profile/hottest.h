/* The functions and labels of a profile, ranked by their share of one sample type. */
#pragma once

#include "profile/profile.h"

struct function_share {
    u64 function;
    s64 self;
    s64 total; /* with its callees; recursion counts once */
};

struct ranking {
    ARRAY(struct function_share) shares;
    s64 total;
};

enum rank_by {
    RANK_BY_LEAF,
    RANK_BY_SCRIPT, /* a script function's own share includes the native code that it calls */
    RANK_BY_SCRIPT_OR_LEAF,
    RANK_BY_USER, /* the innermost script function; else the caller of libc or of the allocator */
};

struct sample_choice {
    profile_labels_fn *applies; /* null for all */
    void *context;
};

#define ALL_SAMPLES ((struct sample_choice){0})

/* In a comparison, these leave the base out. */
void profile_rank_functions(const struct profile *profile, u32 sample_type, enum rank_by by,
                            struct ranking *ranking);
void profile_rank_chosen(const struct profile *profile, u32 sample_type, enum rank_by by,
                         struct sample_choice choice, struct ranking *ranking);

struct line_share {
    struct profile_line line;
    s64 value;
};

struct line_shares {
    ARRAY(struct line_share) all; /* the largest first */
    s64 total;                    /* also of the samples whose line is unknown */
};

/* A sample goes to the line of the function whose own share it is. */
void profile_rank_lines(const struct profile *profile, u32 sample_type, enum rank_by by,
                        struct sample_choice choice, struct line_shares *shares);

/* Of a comparison. `shares` has the functions whose value changed, the largest change first. */
struct function_change {
    struct function_share before;
    struct function_share after;
};

struct changes {
    ARRAY(struct function_change) shares;
};

void profile_rank_changes(const struct profile *profile, u32 sample_type, enum rank_by by,
                          struct changes *changes);

/* What each value of a text label has of one sample type. */
struct label_share {
    u32 text;
    s64 value;
};

struct label_shares {
    ARRAY(struct label_share) all; /* the largest first */
};

void profile_share_by_label(const struct profile *profile, const char *key, u32 sample_type,
                            struct label_shares *shares);
