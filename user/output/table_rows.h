/* Shared by the files that implement stats_table.h: rows are gathered, sorted, and become lines. */
#pragma once

#include "output/stats_table.h"

struct row {
    u64 recent_cpu_ns;
    u64 cpu_ns;
    u64 memory;
    const char *name;
    const struct process_stats *process;
    const void *subject;
};

struct rows {
    ARRAY(struct row) all;
};

struct table_line *table_lines_add(struct table_lines *lines, enum line_kind kind,
                                   const char *format, ...) __attribute__((format(printf, 3, 4)));

/* Unless the view's filter leaves it out. */
void rows_add(struct rows *rows, const struct table_view *view, struct row row);

/* Returns how many to show. */
size_t rows_sort(struct rows *rows, const struct table_view *view);

/* Says how many were not shown, and frees them. */
void rows_end(struct table_lines *lines, struct rows *rows, const struct table_view *view);
