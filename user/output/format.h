/* The formats that a profile can be written in. */
#pragma once

#include "base/buffer.h"
#include "profile/profile.h"

/* Returns a negative errno on failure. */
typedef int format_encode_fn(const struct profile *profile, const struct grouping *grouping,
                             struct buffer *out);

enum time_use {
    IGNORES_TIME,
    SHOWS_TIME, /* where the profile has moments */
    NEEDS_TIME,
};

struct format {
    const char *name;
    const char *endings[2];
    format_encode_fn *encode;
    enum time_use time;
    bool is_binary;
};

format_encode_fn pprof_encode, folded_encode, html_encode, svg_encode, speedscope_encode,
    trace_events_encode;

struct served_events {
    const char *const *names;
    const bool *is_recorded;
    u32 count;
    u32 shown;
};

/* A page that updates itself, and links the other events. */
int html_encode_live(const struct profile *profile, const struct grouping *grouping,
                     const struct served_events *events, struct buffer *out);

/* These return null if none matches. */
const struct format *format_named(const char *name);
const struct format *format_of_path(const char *path);

/* out.pb.gz becomes out.TAG.pb.gz. The caller frees it. */
char *format_tagged_path(const char *path, const char *tag);

/* For messages. The caller frees them. */
char *format_list_names(void);
char *format_list_endings(void);
