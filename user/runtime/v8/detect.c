/* Recognises Node.js, and reads what it exports about its V8. */
#include "runtime/v8/node.h"

#include "base/text.h"
#include "runtime/perf_map.h"

#include <stdio.h>

#define MIN_BUILTINS_SIZE (1 << 20)
#define CONSTANT_PREFIX "v8dbg_"

/* clang-format off */
static const struct v8_layout layouts[] = {
    {18, 10, 2, .thread_top_rank = 2, .top_state = 160,
     .heap_isolate = 80, .heap_state = 576, .heap_compactions = 616,
     .heap_semispace_limit = 200, .heap_old_limit = 224, .heap_spaces = 464, .spaces = "-pcplkly",
     .space_pages = 168, .paged_size = 272, .large_size = 216,
     .to_space = 352, .from_space = 616, .young_size = 552,
     .page_start = 24, .page_end = 32, .page_next = 232,
     .code_header = 128, .code_deoptimization = 16, .code_flags = 48, .code_size = 40,
     .regexp_kind = 3, .bytecode_positions = 32, .literals_index = 2, .shared_index = 6,
     .scope_variables = 3, .script_url = 104, .safepoints_header = 8},
    {20, 11, 3, .thread_top_rank = 1, .top_state = 160,
     .heap_isolate = 80, .heap_state = 552, .heap_compactions = 576,
     .heap_semispace_limit = 200, .heap_old_limit = 224, .heap_spaces = 456, .spaces = "-ypc-llk",
     .space_pages = 40, .paged_size = 152, .large_size = 96,
     .to_space = 360, .from_space = 632, .young_size = 440,
     .page_start = 24, .page_end = 32, .page_next = 264,
     .code_header = 16, .code_deoptimization = 16, .code_flags = 48, .code_size = 56,
     .regexp_kind = 3, .bytecode_positions = 32, .literals_index = 2, .shared_index = 6,
     .scope_variables = 3, .script_url = 112, .safepoints_header = 8},
    {22, 12, 4, .thread_top_rank = 1, .top_state = 72,
     .heap_isolate = 24, .heap_state = 408, .heap_compactions = 432,
     .heap_semispace_limit = 48, .heap_old_limit = 72, .heap_spaces = 312, .spaces = "-ypc-pllk-l",
     .space_pages = 40, .paged_size = 112, .large_size = 96,
     .to_space = 120, .from_space = 264, .young_size = 200,
     .page_start = 32, .page_end = 40, .page_next = 264,
     .code_header = 32, .code_deoptimization = 8, .code_flags = 48, .code_size = 52,
     .regexp_kind = 3, .bytecode_positions = 24, .literals_index = 2, .shared_index = 6,
     .scope_variables = 3, .script_url = 112, .safepoints_header = 8,
     .operand_counts = "5333213432103311111111111111111101111121"},
    {24, 13, 6, .thread_top_rank = 1, .top_state = 72,
     .heap_isolate = 24, .heap_state = 544, .heap_compactions = 568,
     .heap_semispace_limit = 48, .heap_old_limit = 80, .heap_spaces = 352, .spaces = "-ypc-p-llk--l",
     .space_pages = 40, .paged_size = 120, .large_size = 104,
     .to_space = 96, .from_space = 224, .young_size = 184,
     .page_start = 72, .page_end = 56, .page_next = 264,
     .code_header = 32, .code_deoptimization = 8, .code_flags = 52, .code_size = 56,
     .regexp_kind = 3, .bytecode_positions = 24, .literals_index = 3, .shared_index = 7,
     .scope_variables = 5, .script_url = 112, .safepoints_header = 12,
     .operand_counts = "643321343331003311101111111111111111101111121"},
    {25, 14, 1, .thread_top_rank = 1, .top_state = 72,
     .heap_isolate = 24, .heap_state = 544, .heap_compactions = 568,
     .heap_semispace_limit = 48, .heap_old_limit = 80, .heap_spaces = 352, .spaces = "-ypc-p-llk--l",
     .space_pages = 40, .paged_size = 120, .large_size = 104,
     .to_space = 96, .from_space = 224, .young_size = 184,
     .page_start = 72, .page_end = 56, .page_next = 272,
     .code_header = 32, .code_deoptimization = 8, .code_flags = 52, .code_size = 56,
     .regexp_kind = 3, .bytecode_positions = 24, .literals_index = 3, .shared_index = 7,
     .scope_variables = 5, .script_url = 112, .safepoints_header = 12,
     .operand_counts = "643321343331003311101111111111111111101111121"},
    {26, 14, 6, .thread_top_rank = 1, .top_state = 72,
     .heap_isolate = 8, .heap_state = 552, .heap_compactions = 576,
     .heap_semispace_limit = 32, .heap_old_limit = 48, .heap_limits = 1992,
     .heap_spaces = 280, .spaces = "-ypc-p-llk--l",
     .space_pages = 40, .paged_size = 104, .large_size = 88,
     .to_space = 80, .from_space = 192, .young_size = 152,
     .page_start = 72, .page_end = 56, .page_next = 256,
     .code_header = 32, .code_deoptimization = 8, .code_flags = 52, .code_size = 56,
     .regexp_kind = 4, .bytecode_positions = 24, .literals_index = 3, .shared_index = 7,
     .scope_variables = 5, .script_url = 112, .safepoints_header = 12,
     .operand_counts = "643321343331003311101111111111111111101111121"},
};
/* clang-format on */

#define CONSTANT(field, start)                                                                     \
    {                                                                                              \
        offsetof(struct v8_constants, field), start                                                \
    }

/* By the starts of their names, which end in a type. Of two for one field, the later counts. */
static const struct {
    size_t field;
    const char *start;
} constants[] = {
    CONSTANT(function_shared, "class_JSFunction__shared__"),
    CONSTANT(shared_name, "class_SharedFunctionInfo__name_or_scope_info__"),
    CONSTANT(shared_script, "class_SharedFunctionInfo__script"),
    CONSTANT(shared_flags, "class_SharedFunctionInfo__flags__"),
    CONSTANT(bytecode_start, "class_BytecodeArray__data__"),
    CONSTANT(baseline_kind, "CodeKindBaseline"),
    CONSTANT(script_type, "type_Script__"),
    CONSTANT(shared_type, "type_SharedFunctionInfo__"),
    CONSTANT(scope_type, "type_ScopeInfo__"),
    CONSTANT(bytecode_type, "type_BytecodeArray__"),
    CONSTANT(code_type, "type_Code__"),
    CONSTANT(debug_type, "type_DebugInfo__"),
    CONSTANT(code_header_type, "type_Code__"),
    CONSTANT(code_header_type, "type_InstructionStream__"),
    CONSTANT(positions_type, "type_ByteArray__"),
    CONSTANT(positions_type, "type_TrustedByteArray__"),
    CONSTANT(regexp_type, "type_JSRegExp__"),
    CONSTANT(regexp_type, "type_IrRegExpData__"),
    CONSTANT(regexp_source, "class_JSRegExp__source__"),
    CONSTANT(regexp_source, "class_RegExpData__source__"),
};

struct symbols {
    const struct elf_file *file;
    struct node *node;
    u32 values[COUNT_OF(constants)];
    u32 major, minor;
};

/* V8's helper threads run jobs, which tell what they are for only by their names. */
static u8 phase_of_function(const char *name)
{
    bool is_job = text_ends_with(name, "3RunEPNS_11JobDelegateE") ||
                  text_ends_with(name, "3RunEPN2v811JobDelegateE");

    if (strstr(name, "Compil") || strstr(name, "Maglev") || strstr(name, "4wasm"))
        return is_job || text_ends_with(name, "CompileTask11RunInternalEv") ||
                       text_ends_with(name, "CompileTask3RunEv") ||
                       (strstr(name, "BatchCompiler12CompileBatchE") && !strchr(name, '.'))
                   ? FRAME_COMPILER
                   : 0;
    return is_job ? FRAME_COLLECTOR : 0;
}

static void note_job(struct symbols *symbols, const struct elf_symbol *symbol)
{
    struct interpreter *interpreter = &symbols->node->interpreter;
    u8 phase = phase_of_function(symbol->name);
    u64 offset;

    if (!phase || !elf_file_offset_of(symbols->file, symbol->address, &offset))
        return;
    for (size_t i = 0; i < interpreter->code_count; i++)
        if (interpreter->code[i].range.offset == offset)
            return;
    interpreter_add_range(interpreter, (struct code_range){offset, symbol->size}, phase);
}

static bool note_symbol(const struct elf_symbol *symbol, void *context)
{
    struct symbols *symbols = context;
    const char *name = symbol->name;
    u32 *value = !strcmp(name, "_ZN2v88internal7Version6major_E")   ? &symbols->major
                 : !strcmp(name, "_ZN2v88internal7Version6minor_E") ? &symbols->minor
                                                                    : NULL;

    if (value)
        elf_file_read(symbols->file, symbol->address, value, sizeof(*value));
    if (!strcmp(name, "_ZN4node11per_process11v8_platformE"))
        symbols->node->platform = symbol->address;
    if (symbol->type == STT_FUNC &&
        (text_starts_with(name, "_ZN2v88internal") || text_starts_with(name, "_ZN5cppgc")))
        note_job(symbols, symbol);
    for (size_t i = 0; text_starts_with(name, CONSTANT_PREFIX) && i < COUNT_OF(constants); i++)
        if (text_starts_with(name + strlen(CONSTANT_PREFIX), constants[i].start))
            elf_file_read(symbols->file, symbol->address, &symbols->values[i], sizeof(u32));
    return true;
}

/* Returns false if one is missing. None is 0. */
static bool store_constants(struct node *node, const struct symbols *symbols)
{
    u8 *fields = (u8 *)&node->constants;
    bool has_all = true;

    for (size_t i = 0; i < COUNT_OF(constants); i++)
        if (symbols->values[i])
            *(u32 *)(fields + constants[i].field) = symbols->values[i];
    for (size_t i = 0; i < COUNT_OF(constants); i++)
        has_all &= *(u32 *)(fields + constants[i].field) != 0;
    return has_all;
}

/* They are the one large piece of code that has no unwind information. */
static struct code_range find_builtins(const struct unwind_table *table)
{
    struct code_range largest = {0};

    for (size_t i = 1; i < table->functions.count; i++) {
        const struct code_range *before = &table->functions.items[i - 1];
        u32 end = before->offset + before->size, next = table->functions.items[i].offset;

        if (next > end && next - end > MAX(largest.size, MIN_BUILTINS_SIZE))
            largest = (struct code_range){end, next - end};
    }
    return largest;
}

struct interpreter *node_detect(const struct elf_file *file, const struct unwind_table *table)
{
    if (!elf_file_find_symbol(file, NODE_START, NULL))
        return NULL;

    struct node *node = alloc_zeroed(sizeof(*node));
    struct interpreter *interpreter = &node->interpreter;
    struct symbols symbols = {.file = file, .node = node};
    struct code_range builtins = find_builtins(table);

    interpreter_add_range(interpreter, builtins, FRAME_EVALUATOR);
    elf_file_each_symbol(file, note_symbol, &symbols);
    for (size_t i = 0; i < COUNT_OF(layouts); i++)
        if (layouts[i].major == symbols.major && layouts[i].minor == symbols.minor)
            node->layout = &layouts[i];
    interpreter->advice = "start Node.js with --perf-basic-prof --interpreted-frames-native-stack";
    if (!node->layout) {
        snprintf(interpreter->version, sizeof(interpreter->version), "Node.js with V8 %u.%u",
                 symbols.major, symbols.minor);
        interpreter->refusal =
            "is not a version that this tracer knows (18, 20, 22, 24, 25 and 26 are)";
        return interpreter;
    }
    snprintf(interpreter->version, sizeof(interpreter->version), "Node.js %u", node->layout->node);
    v8_find_tables(node, file);
    if (!store_constants(node, &symbols) || !node->platform || !builtins.size ||
        !node->builtin_names || !node->bytecode_count) {
        interpreter->refusal = "is a build whose structures this tracer does not know";
        return interpreter;
    }
    interpreter->generated = builtins;
    interpreter->advice = "for WebAssembly, start Node.js with --perf-basic-prof";
    return interpreter;
}
