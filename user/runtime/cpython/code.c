/* Code objects: their names, and the three formats of their line tables. */
#include "runtime/cpython/cpython.h"
#include "runtime/cpython/objects.h"

#include "base/reader.h"
#include "base/text.h"

#define MAX_LINE_TABLE_SIZE (16 << 20)

/* The table is kept after one byte that gives the minor version. */
static void read_line_table(const struct cpython_heap *heap, u64 bytes, struct buffer *lines)
{
    const struct cpython_offsets *offsets = &heap->layout->walker;
    u64 size = memory_word(heap->memory, bytes + offsets->bytes_length);

    if (!size || size > MAX_LINE_TABLE_SIZE)
        return;

    SCOPED u8 *table = alloc_zeroed(size);

    if (memory_read(heap->memory, bytes + offsets->bytes_data, table, size)) {
        buffer_add_byte(lines, heap->layout->minor);
        buffer_add(lines, table, size);
    }
}

bool cpython_read_function(const struct runtime_instance *instance, const struct memory *memory,
                           u64 address, struct script_function *function)
{
    struct cpython_heap heap = {.layout = &cpython_of(instance)->layout, .memory = memory};
    const struct cpython_offsets *offsets = &heap.layout->walker;

    if (!memory_read(memory, address + offsets->code_first_line, &function->first_line, 4) ||
        !cpython_read_text(&heap, memory_word(memory, address + offsets->code_qualified_name),
                           &function->name) ||
        !cpython_read_text(&heap, memory_word(memory, address + offsets->code_file),
                           &function->file))
        return false;
    read_line_table(&heap, memory_word(memory, address + offsets->code_lines), &function->lines);
    /* From 3.13 a specialised call of a class puts a frame of this name under __init__. */
    function->is_internal =
        !function->first_line && strcmp(buffer_text(&function->file), "__init__") == 0;
    function->is_internal |=
        text_starts_with(buffer_text(&function->file), "<frozen importlib._bootstrap") ||
        text_ends_with(buffer_text(&function->file), "/importlib/_bootstrap.py") ||
        text_ends_with(buffer_text(&function->file), "/importlib/_bootstrap_external.py");
    return true;
}

/* What follows the folder that a path was most likely imported from. */
static const char *below_import_root(const char *path, const char *end)
{
    const char *packages = NULL, *library = strstr(path, "/lib/python3"), *name = end;

    for (const char *at = path; (at = strstr(at, "-packages/")); at++)
        packages = at;
    if (packages || (library && strchr(library + strlen("/lib/"), '/')))
        return strchr(packages ?: library + strlen("/lib/"), '/') + 1;
    while (name > path && name[-1] != '/')
        name--;
    return name;
}

void cpython_name_imported(const char *function, const char *file, struct buffer *name)
{
    const char *start = file + strlen("<frozen "), *end = file + strlen(file);

    if (strcmp(function, "<module>") != 0)
        return;
    if (text_starts_with(file, "<frozen ")) {
        buffer_printf(name, "<module %s", start);
        return;
    }
    if (!text_ends_with(file, ".py"))
        return;
    end -= strlen(text_ends_with(file, "/__init__.py") ? "/__init__.py" : ".py");
    buffer_add_text(name, "<module ");
    for (start = below_import_root(file, end); start < end; start++)
        buffer_add_byte(name, *start == '/' ? '.' : *start);
    buffer_add_byte(name, '>');
}

/* To 3.9: pairs of bytes. The line changes after the code that a pair covers. */
static u32 line_from_lnotab(struct reader table, u32 line, u64 offset)
{
    for (u64 end = 0; reader_left(&table) && (end += reader_byte(&table)) <= offset;)
        line += (int8_t)reader_byte(&table);
    return line;
}

/* 3.10: pairs again, but the line changes before the code. */
static u32 line_from_pairs(struct reader table, u32 line, u64 offset)
{
    for (u64 end = 0; reader_left(&table) && end <= offset;) {
        end += reader_byte(&table);

        int change = (int)(int8_t)reader_byte(&table);

        line += change == INT8_MIN ? 0 : change;
    }
    return line;
}

static u32 read_line_change(struct reader *table)
{
    u32 value = 0, shift = 0;
    u8 byte;

    do {
        byte = reader_byte(table);
        value |= shift < 32 ? (u32)(byte & 63) << shift : 0;
        shift += 6;
    } while (byte & 64);
    return value & 1 ? -(value >> 1) : value >> 1;
}

/* From 3.11: entries of any length, and only the first byte of each has its top bit set. */
static u32 line_from_locations(struct reader table, u32 line, u64 offset)
{
    enum {
        SAME_LINE = 10,
        TWO_LINES_ON = 12,
        NO_COLUMNS = 13,
        LONG_FORM = 14,
    };

    for (u64 end = 0; reader_left(&table) && end <= offset;) {
        u8 first = reader_byte(&table);
        u8 form = (first >> 3) & 15;

        if (!(first & 0x80))
            continue;
        end += 2ULL * ((first & 7) + 1);
        if (form >= SAME_LINE && form <= TWO_LINES_ON)
            line += form - SAME_LINE;
        else if (form == NO_COLUMNS || form == LONG_FORM)
            line += read_line_change(&table);
    }
    return line;
}

/* An instruction that has no line of its own gets that of the one before. */
u32 cpython_line(const void *lines, size_t size, u32 first_line, u32 position)
{
    struct reader table = reader_over(lines, size);
    u8 minor = reader_byte(&table);

    if (table.failed)
        return 0;
    if ((s32)position < 0) /* it has not started */
        return first_line;
    if (minor <= 9)
        return line_from_lnotab(table, first_line, position);
    if (minor == 10)
        return line_from_pairs(table, first_line, 2ULL * position);

    /* A module's first instruction is on line 0. */
    return line_from_locations(table, first_line, position) ?: first_line;
}
