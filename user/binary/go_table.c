#include "binary/go_table.h"

#include "arch.h"

/* The first word of the table, with the sizes of an instruction's unit and of a pointer. */
#define HEADER_OF_1_18 (0xfffffff0 | (u64)INSTRUCTION_UNIT << 48 | 8ULL << 56)
#define HEADER_OF_1_20 (HEADER_OF_1_18 + 1)

/* Words of the runtime's `moduledata`, which starts with pointers to the table and to its names. */
#define MODULE_TEXT 22
#define MODULE_FUNCTION_DATA(table) ((table)->has_start_lines ? 40 : 38)

#define INLINED_CALL_STEPS 2 /* among a function's steps */
#define CALL_TREE 3          /* and among its data */

static struct reader reader_at(struct elf_span span, u64 offset)
{
    struct reader reader = reader_over(span.data, span.size);

    reader_take(&reader, offset);
    return reader;
}

static u64 number_at(struct elf_span span, u64 offset, size_t size)
{
    struct reader reader = reader_at(span, offset);

    return reader_unsigned(&reader, size);
}

static const char *text_at(struct elf_span span, u64 offset)
{
    struct reader reader = reader_at(span, offset);

    return reader_text(&reader);
}

static struct elf_span relocations_of(const struct elf_file *file)
{
    struct elf_span external = elf_file_section(file, ".rela.dyn");

    return external.data ? external : elf_file_section(file, ".rela");
}

/* In a file that can be loaded anywhere, a pointer may be only in a relocation. */
static u64 pointer_at(const struct elf_file *file, u64 address)
{
    struct elf_span relocations = relocations_of(file);
    u64 pointer = number_at(elf_file_span_at(file, address), 0, 8);

    for (size_t at = 0; !pointer && at < relocations.size; at += sizeof(Elf64_Rela))
        if (number_at(relocations, at, 8) == address)
            pointer = number_at(relocations, at + offsetof(Elf64_Rela, r_addend), 8);
    return pointer;
}

/* Returns the address of the module that points at the table, or 0. */
static u64 find_module(const struct elf_file *file, u64 table, u64 names)
{
    static const char *const sections[] = {".go.module", ".noptrdata"};
    struct elf_span relocations = relocations_of(file);

    for (size_t i = 0; i < COUNT_OF(sections); i++) {
        struct elf_span data = elf_file_section(file, sections[i]);

        for (size_t at = 0; at < data.size; at += 8)
            if (number_at(data, at, 8) == table && number_at(data, at + 8, 8) == names)
                return data.address + at;
    }
    for (size_t at = 0; at < relocations.size; at += sizeof(Elf64_Rela))
        if (number_at(relocations, at + offsetof(Elf64_Rela, r_addend), 8) == table &&
            pointer_at(file, number_at(relocations, at, 8) + 8) == names)
            return number_at(relocations, at, 8);
    return 0;
}

static bool read_header(struct go_table *table, u64 address)
{
    struct elf_span header = elf_file_span_at(table->file, address);
    struct elf_span *parts[] = {&table->names, &table->units, &table->paths, &table->steps,
                                &table->functions};

    for (size_t i = 0; i < COUNT_OF(parts); i++)
        *parts[i] = elf_file_span_at(table->file, address + number_at(header, 8 * (4 + i), 8));

    u64 module = find_module(table->file, address, table->names.address);

    if (!module)
        return false;
    table->has_start_lines = number_at(header, 0, 8) == HEADER_OF_1_20;
    table->function_count = MIN(number_at(header, 8, 8), table->functions.size / 8);
    table->text = pointer_at(table->file, module + 8ULL * MODULE_TEXT);
    table->function_data = pointer_at(table->file, module + 8ULL * MODULE_FUNCTION_DATA(table));
    return true;
}

/* The system's linker, which cgo uses, may have joined the table's section with others. */
void go_table_read(struct go_table *table, const struct elf_file *file)
{
    static const char *const sections[] = {".gopclntab", ".data.rel.ro.gopclntab", ".data.rel.ro"};
    const int most_tries = 8;
    int tries = elf_file_section(file, ".go.buildinfo").data ? 0 : most_tries;

    *table = (struct go_table){.file = file};
    for (size_t i = 0; i < COUNT_OF(sections); i++) {
        struct elf_span section = elf_file_section(file, sections[i]);

        for (size_t at = 0; at < section.size && tries < most_tries; at += 8) {
            u64 word = number_at(section, at, 8);

            if (word != HEADER_OF_1_18 && word != HEADER_OF_1_20)
                continue;
            if (read_header(table, section.address + at))
                return;
            tries++;
        }
    }
}

static u64 address_of(const struct go_table *table, u32 index)
{
    return table->text + number_at(table->functions, 8ULL * index, 4);
}

bool go_table_function(const struct go_table *table, u32 index, struct go_function *function)
{
    struct reader record =
        reader_at(table->functions, number_at(table->functions, 8ULL * index + 4, 4));
    u32 words[9];

    for (size_t i = 0; i < COUNT_OF(words); i++)
        words[i] = reader_unsigned(&record, 4);
    *function = (struct go_function){
        .name = text_at(table->names, words[1]),
        .address = address_of(table, index),
        .size = address_of(table, index + 1) - address_of(table, index),
        .frame_sizes = words[4],
        .paths = words[5],
        .lines = words[6],
        .unit = words[8],
        .first_line = table->has_start_lines ? reader_unsigned(&record, 4) : 0,
    };

    u32 kind_and_flags = reader_unsigned(&record, 4), data_count = kind_and_flags >> 24;
    struct reader steps = reader_split(&record, 4ULL * words[7]);
    struct reader data = reader_split(&record, 4ULL * data_count);

    function->flags = kind_and_flags >> 8;
    reader_take(&steps, 4ULL * INLINED_CALL_STEPS);
    reader_take(&data, 4ULL * CALL_TREE);
    function->inlined_calls = reader_unsigned(&steps, 4);
    function->call_tree = data_count > CALL_TREE ? reader_unsigned(&data, 4) : UINT32_MAX;
    return !record.failed && *function->name && (s32)function->size > 0;
}

bool go_table_function_at(const struct go_table *table, u64 address, struct go_function *function)
{
    u32 low = 0, high = table->function_count;

    while (low < high) {
        u32 middle = low + (high - low) / 2;

        if (address_of(table, middle) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    /* Between two of Go's, the system's linker may have put other code. */
    return low && go_table_function(table, low - 1, function) &&
           address - function->address < function->size && function->lines;
}

struct go_steps go_steps(const struct go_table *table, u32 offset)
{
    return (struct go_steps){offset ? reader_at(table->steps, offset) : reader_over("", 0),
                             .value = -1};
}

/* Each step is a change of the value, with its sign in the lowest bit, and then a length. */
bool go_steps_next(struct go_steps *steps)
{
    u32 change = reader_uleb(&steps->rest);

    if (!change && steps->end)
        return false;
    steps->value = (s32)((u32)steps->value + (change >> 1 ^ -(change & 1)));
    steps->start = steps->end;
    steps->end += reader_uleb(&steps->rest) * INSTRUCTION_UNIT;
    return !steps->rest.failed && steps->end > steps->start;
}

/* -1 if there is none. */
static s32 value_at(const struct go_table *table, u32 offset, u32 position)
{
    for (struct go_steps steps = go_steps(table, offset); go_steps_next(&steps);)
        if (position < steps.end)
            return steps.value;
    return -1;
}

static struct source_place place_at(const struct go_table *table,
                                    const struct go_function *function, u32 position)
{
    s32 line = value_at(table, function->lines, position),
        file = value_at(table, function->paths, position);
    u32 path = file < 0 ? UINT32_MAX : number_at(table->units, 4 * ((u64)function->unit + file), 4);

    return (struct source_place){function->name,
                                 path == UINT32_MAX ? NULL : text_at(table->paths, path),
                                 MAX(line, 0), function->first_line};
}

size_t go_table_places(const struct go_table *table, const struct go_function *function,
                       u64 address, struct source_place places[MAX_INLINE_DEPTH])
{
    struct elf_span tree =
        elf_file_span_at(table->file, table->function_data + function->call_tree);
    size_t call_size = table->has_start_lines ? 16 : 20, name_at = table->has_start_lines ? 4 : 12;
    u32 position = address - function->address;

    for (size_t count = 1;; count++) {
        s32 call = function->call_tree == UINT32_MAX
                       ? -1
                       : value_at(table, function->inlined_calls, position);
        struct reader fields = reader_at(tree, call * call_size + name_at);

        places[count - 1] = place_at(table, function, position);
        if (call < 0 || count == MAX_INLINE_DEPTH)
            return count;
        places[count - 1].function = text_at(table->names, reader_unsigned(&fields, 4));
        position = reader_unsigned(&fields, 4); /* of an instruction that has the call's own line */
        places[count - 1].first_line = table->has_start_lines ? reader_unsigned(&fields, 4) : 0;
    }
}
