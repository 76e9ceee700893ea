/* Names Java methods, with their lines. */
#include "runtime/jvm/truffle.h"

#include "base/text.h"
#include "runtime/lines.h"

#define HAS_LINES 1
#define ESCAPED_LINE 0xff
#define MAX_LINE_ENTRY_SIZE 11

/* A walk that comes from frames in the heap passes over it, so no stack shows it. */
#define CONTINUATION_ENTRY "jdk.internal.vm.Continuation.enterSpecial"

struct line_entry {
    u32 position;
    u32 line;
};

static int by_position(const void *a, const void *b)
{
    return ORDER(((const struct line_entry *)a)->position,
                 ((const struct line_entry *)b)->position);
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
                         SMALLEST_PAGE_SIZE - (start + table.size) % SMALLEST_PAGE_SIZE)) &&
             memory_append(java.memory, start + table.size, size, &table);)
            continue;
    }

    struct reader stream = reader_over(table.data, table.size);

    for (u8 step; (step = reader_byte(&stream));) {
        entry.position += step == ESCAPED_LINE ? jvm_read_signed(java.jvm, &stream) : step >> 3;
        entry.line += step == ESCAPED_LINE ? jvm_read_signed(java.jvm, &stream) : step & 7;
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
    function->role = truffle_role_of(java, class, buffer_text(&function->name));
    return true;
}
