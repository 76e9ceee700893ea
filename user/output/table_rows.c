#include "output/table_rows.h"

#include "base/text.h"
#include "base/units.h"

struct table_line *table_lines_add(struct table_lines *lines, enum line_kind kind,
                                   const char *format, ...)
{
    struct buffer safe = {0};
    va_list arguments;

    va_start(arguments, format);
    text_vprintf_printable(&safe, format, arguments);
    va_end(arguments);
    array_push(&lines->all, {kind, buffer_text(&safe), 0, 0, NULL, false});
    return &lines->all.items[lines->all.count - 1];
}

void table_lines_free(struct table_lines *lines)
{
    array_for_each (line, &lines->all) {
        free(line->text);
        free(line->name);
    }
    array_free(&lines->all);
}

static int by_order(const void *left, const void *right, void *context)
{
    const struct row *a = left, *b = right;
    enum table_order order = *(const enum table_order *)context;
    int by_name = order == ORDER_BY_NAME ? strcmp(a->name, b->name) : 0;
    int by_memory = order == ORDER_BY_MEMORY ? ORDER(b->memory + 1, a->memory + 1) : 0;

    return by_name ?: by_memory ?: ORDER(b->recent_cpu_ns, a->recent_cpu_ns) ?: ORDER(b->cpu_ns, a->cpu_ns) ?: ORDER(a->subject, b->subject);
}

void rows_add(struct rows *rows, const struct table_view *view, struct row row)
{
    if (strcasestr(row.name, view->filter))
        array_push(&rows->all, row);
}

size_t rows_sort(struct rows *rows, const struct table_view *view)
{
    if (rows->all.count)
        qsort_r(rows->all.items, rows->all.count, sizeof(struct row), by_order,
                (void *)&view->order);
    return MIN(rows->all.count, view->rows);
}

void rows_end(struct table_lines *lines, struct rows *rows, const struct table_view *view)
{
    if (rows->all.count > view->rows)
        table_lines_add(lines, LINE_TEXT, "  and %s more",
                        units_count(rows->all.count - view->rows).text);
    array_free(&rows->all);
}
