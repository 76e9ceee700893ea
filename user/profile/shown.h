/* Stacks as a picture shows them: from the root, under their groups, and with one id for each
 * function. The ids of groups follow those of the profile's functions. */
#pragma once

#include "profile/profile.h"

struct shown_frame {
    u32 function;
    u32 file;
    u32 line;
};

struct shown_function {
    const char *name;
    const char *file;
    u32 first_line;
    enum function_kind kind;
};

struct shown {
    const struct profile *profile;
    const struct grouping *grouping;
    u32 *unified;
    struct table groups; /* and lines that are frames, by name, as far as they have been met */
    struct profile_stack expanded;
    ARRAY(struct shown_frame) stack;
};

struct shown shown_new(const struct profile *profile, const struct grouping *grouping);
void shown_free(struct shown *shown);

/* Replaces `stack` with the sample's. */
void shown_load(struct shown *shown, const struct profile_sample *sample);

/* Puts one more frame on top of it, which is named after a label. */
void shown_add_group(struct shown *shown, u32 label_set, const char *key);

struct shown_function shown_function(const struct shown *shown, u32 id);
