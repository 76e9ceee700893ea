/* Statistics as lines for people: printed as they are, or shown by `top`. */
#pragma once

#include "profile/profile.h"
#include "profile/statistics.h"

enum line_kind {
    LINE_TEXT,
    LINE_HEADING,
    LINE_CONTEXT,
    LINE_THREAD,
    LINE_FUNCTION,
};

struct table_line {
    enum line_kind kind;
    char *text; /* safe for a terminal */
    u32 pid;
    u64 number; /* a thread's tid, a context's number, or a function of the profile */
    char *name;
    bool is_labelled; /* false for a context that has no label in profiles */
};

struct table_lines {
    ARRAY(struct table_line) all;
};

enum table_order {
    ORDER_BY_CPU,
    ORDER_BY_MEMORY,
    ORDER_BY_NAME,
    ORDER_COUNT,
};

struct table_view {
    enum table_order order;
    const char *filter; /* a part of the name, in any case; may be empty */
    size_t rows;        /* of each table, at most */
    bool has_unicode;
};

/* Without a `profile`, there is no table of functions. */
struct table_lines stats_table(const struct statistics *statistics, const struct profile *profile,
                               const struct table_view *view);

/* The hottest stacks of what a line is about. */
struct table_lines stats_table_stacks(const struct profile *profile, const struct table_line *line);

void table_lines_free(struct table_lines *lines);
