#include "runtime/v8/scripts.h"

#include "base/table.h"
#include "base/text.h"
#include "runtime/lines.h"

#define SCRIPT_SOURCE 8
#define SCRIPT_NAME 16
#define SCRIPT_FIRST_LINE 24
#define SHARED_DATA 8
#define SCOPE_VARIABLE_COUNT 24

#define MAX_SEARCHED_SCRIPTS (1 << 16)
#define SOURCE_PIECE (64 << 10)
#define MAX_KEPT_LINES (1 << 20)
#define LINES_PER_SCRIPT 32 /* what an entry costs besides its lines */

struct line_start {
    u32 character;
};

struct line_starts {
    ARRAY(struct line_start) all; /* but for the first line's */
};

/* V8 seldom counts a script's lines itself, and a script can have megabytes. */
static struct table kept_scripts = {.value_size = sizeof(struct line_starts)};
static size_t kept_lines;

struct v8_position v8_unpack_position(u64 packed)
{
    return (struct v8_position){.character = (s32)(packed >> 1 & ((1U << 30) - 1)) - 1,
                                .inlining = (s32)(u16)(packed >> 31) - 1};
}

static s64 unzigzag(u64 number)
{
    return (s64)(number >> 1 ^ -(number & 1));
}

struct v8_positions v8_read_positions(struct v8 v8, u64 table)
{
    struct v8_positions positions = {0};
    SCOPED struct buffer bytes = {0};
    u64 packed = 0;
    u32 offset = 0;

    if (v8_type(v8, table) == v8.node->constants.positions_type)
        v8_read_bytes(v8, table, &bytes);
    for (struct reader rest = reader_over(bytes.data, bytes.size); reader_left(&rest);) {
        /* The lowest bits tell statements from expressions. */
        offset += reader_uleb(&rest) >> (v8.layout->major >= 14 ? 2 : 1);
        packed += unzigzag(reader_uleb(&rest));

        struct v8_position position = v8_unpack_position(packed);

        position.code_offset = offset;
        /* The others are in V8's own source. */
        if (!(packed & 1))
            array_push(&positions.all, position);
    }
    return positions;
}

struct v8_position v8_position_at(const struct v8_positions *positions, u32 code_offset)
{
    size_t rank = array_rank(&positions->all, code_offset, code_offset);

    return rank ? positions->all.items[rank - 1]
                : (struct v8_position){0, V8_NO_POSITION, V8_NO_POSITION};
}

u64 v8_script_of(struct v8 v8, u64 shared)
{
    const struct v8_constants *constants = &v8.node->constants;
    u64 script = v8_field(v8, shared, constants->shared_script);

    if (v8_type(v8, script) == constants->debug_type)
        script = v8_field(v8, script, V8_DEBUG_SCRIPT);
    return v8_type(v8, shared) == constants->shared_type &&
                   v8_type(v8, script) == constants->script_type
               ? script
               : 0;
}

u64 v8_identify(struct v8 v8, u64 shared)
{
    u64 script = v8_script_of(v8, shared);

    return script ? v8_field(v8, script, V8_SCRIPT_ID) |
                        memory_u32(v8.memory, shared - 1 + v8.config->shared_number)
                  : 0;
}

/* Among an isolate's roots is a list of all its scripts, the newest last. */
static u64 find_scripts(struct v8 v8, u64 isolate)
{
    for (u64 root = isolate; root < isolate + v8.process->isolate_entries; root += 8) {
        u64 list = memory_word(v8.memory, root);

        if (v8_type(v8, list) != v8.node->constants.list_type)
            continue;
        if (v8_type(v8, v8_item(v8, list, 1) & ~(u64)V8_WEAK_BIT) == v8.node->constants.script_type)
            return list;
    }
    return 0;
}

u64 v8_find_function(struct v8 v8, u64 isolate, u64 identity)
{
    u64 list = find_scripts(v8, isolate);

    for (u32 i = MIN((u32)v8_integer(v8_item(v8, list, 0)), MAX_SEARCHED_SCRIPTS); i; i--) {
        u64 script = v8_item(v8, list, i) & ~(u64)V8_WEAK_BIT;

        if (v8_field(v8, script, V8_SCRIPT_ID) != (identity & -(1ULL << 32)))
            continue;

        u64 shared = v8_item(v8, v8_field(v8, script, V8_SCRIPT_FUNCTIONS), (u32)identity) &
                     ~(u64)V8_WEAK_BIT;

        return v8_identify(v8, shared) == identity ? shared : 0;
    }
    return 0;
}

static bool ends_line(u32 character, u32 before)
{
    return character == '\r' || (character == '\n' && before != '\r') || character == 0x2028 ||
           character == 0x2029;
}

static bool count_lines(struct v8 v8, u64 source, struct line_starts *lines)
{
    SCOPED void *piece = alloc_resize(NULL, SOURCE_PIECE * sizeof(u16));
    u32 length = v8_string_length(v8, source), before = 0;

    for (u32 done = 0; done < length;) {
        struct v8_characters part = v8_characters_at(v8, source, done);

        part.count = MIN(part.count, SOURCE_PIECE);
        if (!part.count ||
            !memory_read(v8.memory, part.address, piece, (size_t)part.count * part.unit))
            return false;
        for (u32 i = 0; i < part.count; i++) {
            u32 character = part.unit == 1 ? ((const u8 *)piece)[i] : ((const u16 *)piece)[i];

            if (ends_line(character, before))
                array_push(&lines->all, {done + i + 1});
            before = character;
        }
        done += part.count;
    }
    return length;
}

static void forget_scripts(void)
{
    table_for_each (struct line_starts, lines, &kept_scripts)
        array_free(&lines->all);
    table_free(&kept_scripts);
    kept_lines = 0;
}

/* Null if the source cannot be read. */
static const struct line_starts *lines_of(struct v8 v8, u64 serial, u64 script)
{
    const u64 key[] = {v8.process->attach_time, serial, v8_field(v8, script, V8_SCRIPT_ID)};
    const struct line_starts *kept = table_get(&kept_scripts, key, sizeof(key));
    u64 source = v8_field(v8, script, SCRIPT_SOURCE);
    struct line_starts lines = {0};

    if (kept)
        return kept;

    const struct memory live = memory_live(v8.memory);

    v8.memory = &live;
    /* A young source may be moved meanwhile. */
    if (!count_lines(v8, source, &lines) || v8_field(v8, script, SCRIPT_SOURCE) != source) {
        array_free(&lines.all);
        return NULL;
    }
    if (kept_lines > MAX_KEPT_LINES)
        forget_scripts();
    kept_lines += lines.all.count + LINES_PER_SCRIPT;
    return memcpy(table_put(&kept_scripts, key, sizeof(key), NULL), &lines, sizeof(lines));
}

struct script {
    const struct line_starts *lines; /* until the next script is read */
    s32 first_line;                  /* from 0 */
};

static u32 line_at(struct script script, s32 character)
{
    if (!script.lines || character < 0)
        return 0;

    s64 line = (s64)array_rank(&script.lines->all, character, (u32)character) + 1;

    return MAX(line + script.first_line, 0);
}

/* A module's name is a URL. One that has no escapes is shown as the path that it is. */
void v8_read_file_name(struct v8 v8, u64 script, struct buffer *file)
{
    static const char scheme[] = "file://";
    SCOPED struct buffer name = {0};

    if (!v8_read_string(v8, v8_field(v8, script, SCRIPT_NAME), V8_MAX_NAME, &name) || !name.size)
        v8_read_string(v8, v8_field(v8, script, v8.layout->script_url), V8_MAX_NAME, &name);

    const char *text = buffer_text(&name);
    bool is_path = text_starts_with(text, scheme) && !strchr(text, '%');

    buffer_add_text(file, name.size ? text + (is_path ? strlen(scheme) : 0) : "<anonymous>");
}

u32 v8_scope_count(struct v8 v8, u64 scope)
{
    return v8_integer(v8_field(v8, scope, SCOPE_VARIABLE_COUNT));
}

u64 v8_scope_after_variables(struct v8 v8, u64 scope, u32 index)
{
    u64 count = v8_scope_count(v8, scope), names = count < V8_MAX_NAMED_VARIABLES ? count : 1;

    return v8_field(v8, scope, 8 * (1 + v8.layout->scope_variables + names + count + index));
}

/* A function that has not been compiled has its name in place of its scope. */
void v8_read_name(struct v8 v8, u64 shared, struct buffer *name)
{
    u64 scope = v8_field(v8, shared, v8.node->constants.shared_name);

    if (v8_type(v8, scope) != v8.node->constants.scope_type)
        v8_read_string(v8, scope, V8_MAX_NAME, name);
    else if (!v8_read_string(v8, v8_scope_after_variables(v8, scope, 0), V8_MAX_NAME, name) ||
             !name->size)
        v8_read_string(v8, v8_scope_after_variables(v8, scope, 2), V8_MAX_NAME, name);
}

/* From Node 24 a scope has its first character before its variables. */
static s32 first_character(struct v8 v8, u64 shared)
{
    u64 scope = v8_field(v8, shared, v8.node->constants.shared_name);

    if (v8_type(v8, scope) != v8.node->constants.scope_type)
        return V8_NO_POSITION;
    return v8_integer(v8.layout->major >= 13 ? v8_field(v8, scope, SCOPE_VARIABLE_COUNT + 8)
                                             : v8_scope_after_variables(v8, scope, 3));
}

u64 v8_bytecode_of(struct v8 v8, u64 shared)
{
    const struct v8_constants *constants = &v8.node->constants;
    u64 data = v8_field(v8, shared, SHARED_DATA);

    /* Baseline code takes that place, and so does a record with a copy of the interpreter. */
    if (v8_type(v8, data) == constants->code_type)
        data = v8_field(v8, data, v8.layout->code_deoptimization);
    if (v8_type(v8, data) != constants->bytecode_type)
        data = v8_field(v8, data, 8);
    return v8_type(v8, data) == constants->bytecode_type ? data : 0;
}

static bool read_function(struct v8 v8, u64 serial, u64 shared, struct script_function *function,
                          struct script *found)
{
    u64 script = v8_script_of(v8, shared);

    if (!script)
        return false;

    bool is_top_level = !(u32)v8_identify(v8, shared);

    if (!is_top_level)
        v8_read_name(v8, shared, &function->name);
    *found = (struct script){lines_of(v8, serial, script),
                             v8_integer(v8_field(v8, script, SCRIPT_FIRST_LINE))};
    v8_read_file_name(v8, script, &function->file);
    function->first_line = line_at(*found, is_top_level ? 0 : first_character(v8, shared));
    if (!function->name.size)
        buffer_printf(&function->name, "(anonymous) %s:%u",
                      text_base_name(buffer_text(&function->file)), function->first_line);
    return true;
}

bool v8_read_function_at(struct v8 v8, u64 serial, u64 shared, s32 character,
                         struct script_function *function)
{
    struct script script;

    if (!read_function(v8, serial, shared, function, &script))
        return false;
    lines_add(&function->lines, 0, line_at(script, character));
    return true;
}

bool v8_read_interpreted(struct v8 v8, u64 serial, u64 shared, struct script_function *function)
{
    const struct v8_constants *constants = &v8.node->constants;
    u64 bytecode = v8_bytecode_of(v8, shared);
    struct script script;

    if (!read_function(v8, serial, shared, function, &script))
        return false;

    SCOPED struct v8_positions positions =
        v8_read_positions(v8, v8_field(v8, bytecode, v8.layout->bytecode_positions));

    /* The first is that of the function's entry, before its first bytecode. */
    array_for_each (position, &positions.all)
        lines_add(&function->lines, position->code_offset + constants->bytecode_start - 2,
                  line_at(script, position->character));
    function->tier = TIER_INTERPRETED;
    return true;
}
