/* Reads a prototype: its file, its lines, and what it takes to name its callees. */
#include "runtime/lua/lua.h"

#include "base/text.h"
#include "runtime/lines.h"

#define MAX_ARRAY_LENGTH (1 << CALL_DETAIL_SHIFT)
#define MAX_NAME_LENGTH (LUA_TEXT_COPY_SIZE - LUA_TEXT_DATA)
#define MAX_QUOTED_SOURCE 45
#define ABSOLUTE_LINE 0x80
#define ALLOCATOR_5_1 16 /* later it is first in the globals */

struct proto {
    const struct lua_layout *layout;
    const struct memory *memory;
    u64 address;
    struct buffer arrays[LUA_ARRAY_COUNT];
};

struct reader lua_part(struct reader lines, enum lua_part part)
{
    struct reader found = {0};

    for (u32 index = 0; index <= part; index++)
        found = reader_split(&lines, reader_unsigned(&lines, 4));
    return lines.failed ? reader_over("", 0) : found;
}

/* Empties `part`. */
static void add_part(struct buffer *lines, struct buffer *part)
{
    buffer_add(lines, &(u32){part->size}, sizeof(u32));
    buffer_add(lines, part->data, part->size);
    buffer_free(part);
}

bool lua_read_text(const struct lua_layout *layout, const struct memory *memory, u64 text,
                   size_t limit, struct buffer *to)
{
    u64 words[3];

    if (!memory_read(memory, text, words, sizeof(words)) ||
        (words[1] & LUA_TYPE_MASK) != LUA_TYPE_STRING)
        return false;

    bool is_apart = layout->state.minor >= 5 && lua_text_is_long(&layout->state, words[1]);

    return memory_append(
        memory, is_apart ? memory_word(memory, text + LUA_TEXT_DATA) : text + LUA_TEXT_DATA,
        MIN(lua_text_length(&layout->state, words[1], words[2]), limit), to);
}

/* A string that is too long for a name is added as an empty one. */
static bool add_name(const struct proto *proto, u64 text, struct buffer *names)
{
    const struct lua_state_layout *state = &proto->layout->state;
    SCOPED struct buffer name = {0};
    u64 words[3];
    bool is_read =
        !text || (memory_read(proto->memory, text, words, sizeof(words)) &&
                  (lua_text_length(state, words[1], words[2]) > MAX_NAME_LENGTH ||
                   (state->minor >= 5 && lua_text_is_long(state, words[1])) ||
                   lua_read_text(proto->layout, proto->memory, text, MAX_NAME_LENGTH, &name)));

    buffer_add_text(names, buffer_text(&name));
    buffer_add_byte(names, 0);
    return is_read;
}

static bool add_names(const struct proto *proto, enum lua_array_kind kind, struct buffer *lines)
{
    struct reader items = reader_over(proto->arrays[kind].data, proto->arrays[kind].size);
    struct buffer names = {0};
    bool is_read = true;

    while (is_read && reader_left(&items)) {
        struct reader item = reader_split(&items, proto->layout->arrays[kind].stride);
        u64 text = reader_unsigned(&item, 8), rest = reader_unsigned(&item, 8);

        if (kind == LUA_LOCALS)
            buffer_add(&names, &rest, sizeof(rest));
        is_read = add_name(
            proto, kind != LUA_CONSTANTS || (rest & LUA_TYPE_MASK) == LUA_TYPE_STRING ? text : 0,
            &names);
    }
    add_part(lines, &names);
    return is_read;
}

/* A position is that of the next instruction. From 5.4 most lines are differences. */
static void add_lines(const struct proto *proto, struct script_function *function)
{
    const struct buffer *all = &proto->arrays[LUA_LINES],
                        *absolute = &proto->arrays[LUA_ABSOLUTE_LINES];
    struct reader lines = reader_over(all->data, all->size),
                  anchors = reader_over(absolute->data, absolute->size);
    size_t stride = proto->layout->arrays[LUA_LINES].stride;
    struct buffer rows = {0};
    u32 line = function->first_line;

    lines_add(&rows, 0, all->size ? line : 0);
    for (u32 position = 1; reader_left(&lines); position++) {
        u32 entry = reader_unsigned(&lines, stride);

        if (stride > 1)
            line = entry;
        else
            line =
                entry == ABSOLUTE_LINE ? reader_unsigned(&anchors, 8) >> 32 : line + (int8_t)entry;
        lines_add(&rows, position, line);
    }
    add_part(&function->lines, &rows);
}

/* "@file", "=name", or the chunk's own text. */
static bool read_source(const struct proto *proto, struct buffer *file)
{
    u64 address = memory_word(proto->memory, proto->address + proto->layout->proto_source);
    SCOPED struct buffer source = {0};
    bool is_read =
        !address || lua_read_text(proto->layout, proto->memory, address, LUA_MAX_SOURCE, &source);
    const char *text = address ? buffer_text(&source) : "=?";
    int length = (int)MIN(strcspn(text, "\n"), MAX_QUOTED_SOURCE);

    if (*text == '@' || *text == '=')
        buffer_printf(file, "%s%s", text + 1, source.size == LUA_MAX_SOURCE ? "…" : "");
    else
        buffer_printf(file, "[string \"%.*s%s\"]", length, text, text[length] ? "..." : "");
    return is_read;
}

static bool read_arrays(struct proto *proto)
{
    for (int kind = 0; kind < LUA_ARRAY_COUNT; kind++) {
        const struct lua_array *array = &proto->layout->arrays[kind];
        size_t count = memory_u32(proto->memory, proto->address + array->count);

        if (!memory_append(proto->memory,
                           memory_word(proto->memory, proto->address + array->address),
                           MIN(count, MAX_ARRAY_LENGTH - 2) * array->stride, &proto->arrays[kind]))
            return false;
    }
    return true;
}

static bool read_proto(struct proto proto, struct script_function *function)
{
    bool is_read = (u8)memory_word(proto.memory, proto.address + LUA_OBJECT_TYPE) ==
                       proto.layout->proto_type &&
                   read_arrays(&proto) && read_source(&proto, &function->file);

    function->first_line = memory_u32(proto.memory, proto.address + proto.layout->proto_first_line);
    add_lines(&proto, function);
    add_part(&function->lines, &proto.arrays[LUA_CODE]);
    for (int kind = LUA_CONSTANTS; kind < LUA_CODE; kind++)
        is_read = is_read && add_names(&proto, kind, &function->lines);
    for (int kind = 0; kind < LUA_ARRAY_COUNT; kind++)
        buffer_free(&proto.arrays[kind]);
    return is_read;
}

/* What did not fit the record is read from the process, which counts if the prototype still lives.
 */
static bool read_copy_or_live(const struct lua_layout *layout, const struct memory *memory,
                              u64 address, struct script_function *function)
{
    struct memory copy = {.pieces = memory->pieces, .pieces_size = memory->pieces_size},
                  live = {.tid = memory->tid};
    u64 code = address + layout->arrays[LUA_CODE].address;
    size_t start = function->lines.size;

    if (read_proto((struct proto){layout, &copy, .address = address}, function))
        return true;
    function->lines.size = start;
    function->file.size = 0;
    return read_proto((struct proto){layout, memory, .address = address}, function) &&
           memory_word(&live, code) == memory_word(&copy, code);
}

static void add_header(const struct lua_layout *layout, const struct memory *memory,
                       struct buffer *lines)
{
    struct function_facts facts = {0};
    struct buffer part = {0}, name = {0};

    buffer_add_byte(&part, layout->state.minor);
    add_part(lines, &part);
    memory_read(memory, FUNCTION_FACTS_ADDRESS, &facts, sizeof(facts));
    if (layout->state.minor > 1)
        lua_find_in_modules(layout, memory, facts.words[LUA_FACT_GLOBALS],
                            facts.words[LUA_FACT_VALUE], &name);
    if (name.size) {
        buffer_add(&part, &(u32){LUA_CALL_TAG(facts.words[LUA_FACT_VALUE])}, sizeof(u32));
        buffer_add(&part, buffer_text(&name), name.size + 1);
    }
    add_part(lines, &part);
    buffer_free(&name);
}

bool lua_read_function(const struct runtime_instance *instance, const struct memory *memory,
                       u64 address, struct script_function *function)
{
    const struct lua_layout *layout = lua_layout_of(instance);

    if (address & LUA_LABEL_STATE) {
        u64 state = address % (1ULL << LUA_LABEL_SEED_SHIFT),
            globals = memory_word(memory, state + layout->state.globals);

        buffer_printf(&function->name, "0x%lx", state);
        /* A closed state's memory may hold anything. */
        if (lua_state_label(state, memory_u32(memory, globals + layout->state.seed)) == address)
            function->allocator =
                memory_word(memory, globals + (layout->state.minor == 1 ? ALLOCATOR_5_1 : 0));
        return true;
    }
    function->is_marker = address == LUA_LABEL_TAIL_CALL || address == LUA_LABEL_C_FUNCTION;
    if (address != LUA_LABEL_TAIL_CALL)
        add_header(layout, memory, &function->lines);
    if (function->is_marker) {
        buffer_add_text(&function->name,
                        address == LUA_LABEL_TAIL_CALL ? "[tail calls]" : "[C function]");
        buffer_add_text(&function->file, address == LUA_LABEL_TAIL_CALL ? "" : "[C]");
        return true;
    }
    if (!read_copy_or_live(layout, memory, address, function))
        return false;

    const char *file = buffer_text(&function->file);

    if (function->first_line)
        buffer_printf(&function->name, "%s:%u", *file == '[' ? file : text_base_name(file),
                      function->first_line);
    else
        buffer_add_text(&function->name, "main chunk");
    return true;
}
