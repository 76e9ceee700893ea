/* Recognises Node.js, and reads what it exports about its V8. */
#include "runtime/v8/node.h"

#include "base/text.h"
#include "runtime/perf_map.h"

#include <stdio.h>

#define MIN_BUILTINS_SIZE (1 << 20)
#define CONSTANT_PREFIX "v8dbg_"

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
    CONSTANT(code_header, "class_Code__instruction_start__uintptr_t"),
    CONSTANT(code_header, "class_InstructionStream__instruction_start__"),
    CONSTANT(baseline_kind, "CodeKindBaseline"),
    CONSTANT(list_type, "type_WeakArrayList__"),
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
    CONSTANT(function_context, "class_JSFunction__context__"),
    CONSTANT(symbol_name, "class_Symbol__name__"),
    CONSTANT(buffer_size, "class_JSArrayBuffer__byte_length__"),
    CONSTANT(descriptors_start, "class_DescriptorArray__header_size__"),
    CONSTANT(descriptors_mask, "bit_field3_number_of_own_descriptors_mask"),
    CONSTANT(descriptors_shift, "bit_field3_number_of_own_descriptors_shift"),
    CONSTANT(is_no_field_mask, "prop_location_mask"),
    CONSTANT(first_context_type, "FirstContextType"),
    CONSTANT(last_context_type, "LastContextType"),
    CONSTANT(first_receiver_type, "type_JSProxy__"),
    CONSTANT(function_type, "type_JSFunction__"),
    CONSTANT(map_type, "type_Map__"),
    CONSTANT(array_type, "type_FixedArray__"),
    CONSTANT(bytes_type, "type_ByteArray__"),
    CONSTANT(doubles_type, "type_FixedDoubleArray__"),
    CONSTANT(properties_type, "type_PropertyArray__"),
    CONSTANT(number_type, "type_HeapNumber__"),
    CONSTANT(oddball_type, "type_Oddball__"),
    CONSTANT(feedback_type, "type_FeedbackCell__"),
    CONSTANT(cell_type, "type_PropertyCell__"),
    CONSTANT(global_type, "type_JSGlobalObject__"),
    CONSTANT(buffer_type, "type_JSArrayBuffer__"),
    CONSTANT(weak_ref_type, "type_JSWeakRef__"),
    CONSTANT(literal_type, "type_FixedArray__"),
    CONSTANT(literal_type, "type_ObjectBoilerplateDescription__"),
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
                       ((strstr(name, "BatchCompiler12CompileBatchE") ||
                         strstr(name, "Dispatcher11CompileNextE")) &&
                        !strchr(name, '.'))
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

    if (!strcmp(name, "_ZN2v88internal7Version6major_E"))
        elf_file_read(symbols->file, symbol->address, &symbols->major, sizeof(u32));
    if (!strcmp(name, "_ZN2v88internal7Version6minor_E"))
        elf_file_read(symbols->file, symbol->address, &symbols->minor, sizeof(u32));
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

/* The builtins are the one large piece of code that has no unwind information. */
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
    for (size_t i = 0; v8_layout_at(i); i++)
        if (v8_layout_at(i)->major == symbols.major && v8_layout_at(i)->minor == symbols.minor)
            node->layout = v8_layout_at(i);
    interpreter->advice = "start Node.js with --perf-basic-prof --interpreted-frames-native-stack";
    if (!node->layout) {
        snprintf(interpreter->version, sizeof(interpreter->version), "Node.js with V8 %u.%u",
                 symbols.major, symbols.minor);
        interpreter->refusal =
            "is not a version that this tracer knows (18, 20, 22, 24, 25 and 26 are)";
        return interpreter;
    }
    snprintf(interpreter->version, sizeof(interpreter->version), "Node.js %u", node->layout->node);
    if (node->layout->node > NEWEST_NODE) {
        interpreter->refusal = "is not read on " ARCH_NAME;
        return interpreter;
    }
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
