#include "runtime/lines.h"

#include <string.h>

struct line_row {
    u32 position;
    u32 line;
};

static struct line_row row_at(const void *lines, size_t index)
{
    struct line_row row;

    memcpy(&row, (const char *)lines + index * sizeof(row), sizeof(row));
    return row;
}

void lines_add(struct buffer *lines, u32 position, u32 line)
{
    size_t count = lines->size / sizeof(struct line_row);

    if (!count || row_at(lines->data, count - 1).line != line)
        buffer_add(lines, &(struct line_row){position, line}, sizeof(struct line_row));
}

u32 lines_find(const void *lines, size_t size, u32 first_line, u32 position)
{
    u32 line = 0;

    (void)first_line;
    for (size_t i = 0; i < size / sizeof(struct line_row) && row_at(lines, i).position <= position;
         i++)
        line = row_at(lines, i).line;
    return line;
}

void lines_keep_one(struct buffer *lines, u32 position)
{
    u32 line = lines_find(lines->data, lines->size, 0, position);

    lines->size = 0;
    lines_add(lines, 0, line);
}

u32 lines_are_positions(const void *lines, size_t size, u32 first_line, u32 position)
{
    (void)lines, (void)size, (void)first_line;
    return position;
}

u32 lines_first_only(const void *lines, size_t size, u32 first_line, u32 position)
{
    (void)lines, (void)size, (void)position;
    return first_line;
}
