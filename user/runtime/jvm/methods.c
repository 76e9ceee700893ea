/* Names Java methods, with their lines, and the calls that are inlined at a place in compiled code.
 */
#include "runtime/jvm/jvm.h"

#include "base/text.h"
#include "runtime/lines.h"

#define HAS_LINES 1
#define ESCAPED_LINE 0xff
#define MAX_LINE_ENTRY_SIZE 11
#define MAX_POSITIONS_SIZE (16 << 20)
#define MAX_SCOPE_SIZE 16
#define MAX_INLINING 128

/* A walk that comes from frames in the heap passes over it, so no stack shows it. */
#define CONTINUATION_ENTRY "jdk.internal.vm.Continuation.enterSpecial"

struct line_entry {
    u32 position;
    u32 line;
};

/* Where a scope is described, for the instructions up to `end`. */
struct compiled_position {
    s32 end;
    u32 scope;
    u32 unused[2];
};

static int by_position(const void *a, const void *b)
{
    return ORDER(((const struct line_entry *)a)->position,
                 ((const struct line_entry *)b)->position);
}

static s32 read_signed(const struct jvm *jvm, struct reader *stream)
{
    u32 value = jvm_read_integer(jvm, stream);

    return (s32)(value >> 1 ^ -(value & 1));
}

/* The table follows the bytecode, and only its last byte tells its end. */
static void read_lines(struct java java, u64 constants, struct script_function *function)
{
    const struct hotspot_offsets *offsets = &java.jvm->walker;
    u16 code_size = memory_u16(java.memory, constants + offsets->constants_code_size);
    SCOPED ARRAY(struct line_entry) entries = {0};
    struct line_entry entry = {0};
    SCOPED struct buffer table = {0};

    if (memory_u16(java.memory, constants + java.jvm->constants_flags) & HAS_LINES) {
        u64 start = constants + offsets->constants_size + code_size;
        size_t most = (size_t)code_size * MAX_LINE_ENTRY_SIZE + 1;

        for (size_t size;
             table.size < most &&
             (size = MIN(most - table.size,
                         TARGET_PAGE_SIZE - (start + table.size) % TARGET_PAGE_SIZE)) &&
             memory_append(java.memory, start + table.size, size, &table);)
            continue;
    }

    struct reader stream = reader_over(table.data, table.size);

    for (u8 step; (step = reader_byte(&stream));) {
        entry.position += step == ESCAPED_LINE ? read_signed(java.jvm, &stream) : step >> 3;
        entry.line += step == ESCAPED_LINE ? read_signed(java.jvm, &stream) : step & 7;
        array_push(&entries, entry);
    }
    array_sort(&entries, by_position);
    array_for_each (row, &entries) {
        function->first_line = function->first_line ?: row->line;
        lines_add(&function->lines, row->position, row->line);
    }
}

/* Stack traces leave out hidden classes, such as a lambda's, and the glue of method handles. */
static bool is_hidden(const char *class)
{
    return strstr(class, "+0x") || strstr(class, "$$Lambda$") ||
           text_starts_with(class, "java.lang.invoke.LambdaForm$") ||
           (text_starts_with(class, "java.lang.invoke.") && text_ends_with(class, "$Holder"));
}

bool hotspot_read_method(struct java java, u64 method, struct script_function *function)
{
    const struct jvm *jvm = java.jvm;
    u64 constants = memory_word(java.memory, method + jvm->walker.method_constants);
    u64 pool = memory_word(java.memory, constants + jvm->walker.constants_pool);
    u64 class = memory_word(java.memory, pool + jvm->walker.pool_class);

    if (!java_read_class_name(java, class, &function->name))
        return false;

    u16 file = memory_u16(java.memory, (jvm->version < 17 ? class : pool) + jvm->source_file);

    bool is_of_hidden_class = is_hidden(buffer_text(&function->name));

    buffer_add_byte(&function->name, '.');
    if (file)
        java_read_symbol(java, java_pool_entry(java, pool, file), &function->file);
    read_lines(java, constants, function);
    if (!java_read_symbol(
            java,
            java_pool_entry(java, pool, memory_u16(java.memory, constants + jvm->constants_name)),
            &function->name))
        return false;
    function->is_internal =
        is_of_hidden_class || !strcmp(buffer_text(&function->name), CONTINUATION_ENTRY);
    return true;
}

struct compiled {
    u64 positions, positions_size;
    u64 scopes;
    u64 metadata;
};

static struct compiled locate_tables(struct java java, u64 code)
{
    const struct jvm *jvm = java.jvm;
    const struct memory *memory = java.memory;
    bool is_apart = jvm->walker.has_offsets;
    u64 fixed = is_apart ? memory_word(memory, code + jvm->compiled_fixed_data) : code;
    u32 first = memory_u32(memory, code + jvm->compiled_positions);

    return (struct compiled){
        .positions = fixed + first,
        .positions_size = memory_u32(memory, code + jvm->compiled_positions_end) - first,
        .scopes = is_apart ? fixed + memory_u32(memory, code + jvm->compiled_scopes)
                           : memory_word(memory, code + jvm->compiled_scopes),
        .metadata = (is_apart ? memory_word(memory, code + jvm->compiled_changing_data) : code) +
                    memory_u32(memory, code + jvm->compiled_metadata),
    };
}

/* An instruction that has no scope of its own gets the next one's. 0 if none follows. */
static u32 find_scope(struct java java, const struct compiled *compiled, s32 offset)
{
    struct compiled_position position = {0};
    SCOPED struct buffer table = {0};
    u32 scope = 0;

    if (compiled->positions_size <= MAX_POSITIONS_SIZE)
        memory_append(java.memory, compiled->positions, compiled->positions_size, &table);
    for (size_t at = 0; at + sizeof(position) <= table.size; at += sizeof(position)) {
        memcpy(&position, table.data + at, sizeof(position));
        if (position.scope && position.end > offset) {
            scope = position.scope;
            break;
        }
    }
    return scope;
}

static void keep_one_line(struct script_function *function, s32 position)
{
    u32 line = lines_find(function->lines.data, function->lines.size, 0, MAX(position, 0));

    function->lines.size = 0;
    lines_add(&function->lines, 0, line);
}

/* Each scope starts with its caller's, its method's number, and its bytecode's index plus one. */
static bool read_scopes(struct java java, const struct compiled *compiled, u32 scope,
                        struct script_function *function)
{
    for (int depth = 0; depth < MAX_INLINING; depth++) {
        u8 bytes[MAX_SCOPE_SIZE];
        struct reader stream = reader_over(bytes, sizeof(bytes));

        if (!memory_read(java.memory, compiled->scopes + scope, bytes, sizeof(bytes)))
            return false;
        scope = jvm_read_integer(java.jvm, &stream);

        u32 method = jvm_read_integer(java.jvm, &stream);

        if (!method ||
            !hotspot_read_method(
                java, memory_word(java.memory, compiled->metadata + 8ULL * (method - 1)), function))
            return false;
        keep_one_line(function, (s32)jvm_read_integer(java.jvm, &stream) - 1);
        if (!scope)
            return true;
        function = function->inlined_into = alloc_zeroed(sizeof(*function));
    }
    return false;
}

/* Code that has been freed since, and a native method's, still have their outermost method. */
bool hotspot_read_compiled(struct java java, struct script_function *function)
{
    struct memory live = {.tid = java.memory->tid};
    struct function_facts facts;

    if (!memory_read(java.memory, FUNCTION_FACTS_ADDRESS, &facts, sizeof(facts)))
        return false;

    u64 code = facts.words[HOTSPOT_FACT_CODE];
    struct compiled compiled = locate_tables(java, code);
    u32 scope = find_scope(java, &compiled, (s32)facts.words[HOTSPOT_FACT_OFFSET]);

    if (scope && read_scopes(java, &compiled, scope, function) &&
        memory_u32(&live, code + java.jvm->walker.compiled_id) ==
            facts.words[HOTSPOT_FACT_COMPILATION])
        return true;
    script_function_free(function);
    *function = (struct script_function){0};

    bool is_read = hotspot_read_method(java, facts.words[HOTSPOT_FACT_METHOD], function);

    function->lines.size = 0;
    return is_read;
}
