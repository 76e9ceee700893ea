/* Recognises Ruby, and finds its variables in the code of the functions that it exports. */
#include "runtime/ruby/ruby.h"

#include "binary/code_search.h"

#include <stdio.h>

#define MIN_INSTRUCTION_LABELS 100
#define SYMBOL_LISTS 16
#define MIN_HEAP_OFFSET 256
#define MAX_FLAGS_OFFSET 64

static const struct ruby_layout layouts[] = {
    {31, .frame_size = 64, .thread_fiber = 40, .thread_status = 92, .thread_name = 352,
     .native_id = 80, .native_wait = 120, .body_entries = 120},
    {32, .frame_size = 64, .thread_fiber = 48, .thread_status = 112, .thread_name = 304,
     .native_id = 8, .native_wait = 32, .body_entries = 112},
    {33, .frame_size = 56, .thread_fiber = 48, .thread_status = 240, .thread_name = 432,
     .native_id = 16, .native_wait = 40, .body_entries = 112},
    {34, .frame_size = 56, .thread_fiber = 48, .thread_status = 240, .thread_name = 448,
     .body_method = 168, .native_id = 16, .native_wait = 40, .body_entries = 112},
    {40, .frame_size = 56, .thread_fiber = 48, .thread_status = 256, .thread_name = 456,
     .body_method = 176, .native_id = 16, .native_wait = 40, .body_entries = 112},
};

/* rb_during_gc() goes from the VM to its heap, and to that one's flags. */
static void find_vm(struct ruby *ruby, const struct elf_file *file)
{
    struct memory_operands operands = code_operands(file, code_of_symbol(file, "rb_during_gc"));
    struct elf_symbol symbol;

    if (elf_file_find_symbol(file, "ruby_current_vm_ptr", &symbol))
        ruby->vm_variable = symbol.address;
    else if (operands.count && operands.all[0].is_address)
        ruby->vm_variable = operands.all[0].value;
    for (size_t i = 1; i + 1 < operands.count && !ruby->layout.vm_heap; i++) {
        const struct memory_operand *heap = &operands.all[i], *flags = heap + 1;

        if (!heap->is_address && heap->value >= MIN_HEAP_OFFSET && heap->value <= UINT16_MAX &&
            !flags->is_address && flags->value < MAX_FLAGS_OFFSET) {
            ruby->layout.vm_heap = heap->value;
            ruby->layout.heap_flags = flags->value;
        }
    }
}

/* A look-up compares with the count of symbols, and then loads their lists. */
static u64 symbols_used_by(const struct memory_operands *operands)
{
    for (size_t count = 0; count < operands->count; count++)
        for (size_t lists = 0; lists < operands->count; lists++)
            if (operands->all[count].is_address && operands->all[count].size == sizeof(u32) &&
                operands->all[lists].value == operands->all[count].value + SYMBOL_LISTS)
                return operands->all[lists].value;
    return 0;
}

static u64 find_symbols(const struct elf_file *file, const struct unwind_table *table)
{
    struct memory_operands operands = code_operands(file, code_of_symbol(file, "rb_id2str"));
    const struct code_range *callee = unwind_table_function(table, operands.first_callee);
    u64 found = symbols_used_by(&operands);
    struct elf_symbol symbol;

    if (!found && callee) {
        operands = code_operands(file, *callee);
        found = symbols_used_by(&operands);
    }
    return found
               ?: elf_file_find_symbol(file, "ruby_global_symbols", &symbol)
                  ? symbol.address + SYMBOL_LISTS
                  : 0;
}

/* The outermost caller of the instruction loop is entered once for each entry frame, also when
 * compiled code runs in place of the loop. */
static void find_evaluator(struct interpreter *interpreter, const struct elf_file *file,
                           const struct unwind_table *table)
{
    struct code_range loop = code_with_most_labels(file, table, MIN_INSTRUCTION_LABELS), callers[3],
                      outer[8];
    size_t count =
        loop.size ? code_callers(file, table, loop.offset, callers, COUNT_OF(callers)) : 0;

    interpreter_add_code(interpreter, file, table, loop, FRAME_DISPATCH);
    for (size_t i = 0; i < count; i++) {
        size_t outer_count =
            count > 1 ? code_callers(file, table, callers[i].offset, outer, COUNT_OF(outer)) : 0;
        bool is_inner = false;

        for (size_t j = 0; j < outer_count * count; j++)
            is_inner |= outer[j / count].offset == callers[j % count].offset;
        interpreter_add_code(interpreter, file, table, callers[i],
                             is_inner ? FRAME_DISPATCH : FRAME_EVALUATOR);
    }
}

struct interpreter *ruby_detect(const struct elf_file *file, const struct unwind_table *table)
{
    struct elf_symbol symbol;
    u32 version[2] = {0};

    if (!elf_file_find_symbol(file, "ruby_api_version", &symbol) ||
        !elf_file_find_symbol(file, "rb_during_gc", NULL))
        return NULL;

    struct ruby *ruby = alloc_zeroed(sizeof(*ruby));
    struct interpreter *interpreter = &ruby->interpreter;

    elf_file_read(file, symbol.address, version, sizeof(version));
    snprintf(interpreter->version, sizeof(interpreter->version), "Ruby %u.%u", version[0],
             version[1]);
    for (size_t i = 0; i < COUNT_OF(layouts); i++)
        if (layouts[i].version / 10U == version[0] && layouts[i].version % 10U == version[1])
            ruby->layout = layouts[i];
    find_vm(ruby, file);
    ruby->symbols_variable = find_symbols(file, table);
    if (!ruby->layout.version)
        interpreter->refusal = "is not a version that this tracer knows (3.1 to 4.0 are)";
    else if (!ruby->vm_variable || !ruby->symbols_variable)
        interpreter->refusal = "is a build whose structures this tracer does not know";
    else
        find_evaluator(interpreter, file, table);
    return interpreter;
}
