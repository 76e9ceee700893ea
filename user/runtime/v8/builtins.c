/* Names the builtins from V8's own tables, which a stripped file has too. */
#include "runtime/v8/node.h"

#include "binary/code_search.h"

#include <fnmatch.h>

#define NAME_ENTRY_SIZE 24
#define MIN_BYTECODES 128

/* These only pass a call along. */
static const char dispatch[] =
    "@(*Handler|Interpreter*|BaselineOutOfLinePrologue|BaselineLeaveFrame|JS*Entry*|JSConstruct*|"
    "JSBuiltinsConstructStub|CEntry_*|AdaptorWithBuiltinExitFrame*|Call_*|CallFunction*|CallApi*|"
    "CallBoundFunction|Call*Varargs|CallWith*|Construct|Construct_*|ConstructFunction|"
    "FunctionPrototypeCall|FunctionPrototypeApply)";

/* The address of a word that holds `value` once the file is loaded, or 0. */
static u64 find_pointer(const struct elf_file *file, u64 value)
{
    struct elf_span relocations = elf_file_section(file, ".rela.dyn");
    static const char *const sections[] = {".data.rel.ro", ".rodata"};

    for (size_t at = 0; at + sizeof(Elf64_Rela) <= relocations.size; at += sizeof(Elf64_Rela)) {
        Elf64_Rela relocation;

        memcpy(&relocation, relocations.data + at, sizeof(relocation));
        if ((u64)relocation.r_addend == value)
            return relocation.r_offset;
    }
    for (size_t i = 0; i < COUNT_OF(sections); i++) {
        struct elf_span span = elf_file_section(file, sections[i]);
        const u8 *found = span.data ? memmem(span.data, span.size, &value, sizeof(value)) : NULL;

        if (found)
            return span.address + (found - span.data);
    }
    return 0;
}

/* Searching brings tens of megabytes into memory, so a symbol is tried first. */
static u64 find_names(const struct elf_file *file)
{
    static const char first[] = "DeoptimizationEntry_Eager";
    struct memory_operands operands =
        code_operands(file, code_of_symbol(file, "_ZN2v88internal8Builtins4nameENS0_7BuiltinE"));

    for (size_t i = 0; i < operands.count; i++)
        if (operands.all[i].is_address || operands.all[i].value > UINT16_MAX)
            return operands.all[i].value;

    u64 name = runtime_find_constant(file, first, sizeof(first));

    return name ? find_pointer(file, name) : 0;
}

/* The table has a row for each width of operands. It starts with four prefixes, and with a break
 * for each size that a bytecode can have. */
static void find_bytecode_sizes(struct node *node, const struct elf_file *file)
{
    static const char narrow[] = "\1\1\1\1\1\2\3\4\5\5\6", wide[] = "\1\1\1\1\1\3\5\7\11";
    struct elf_symbol symbol;
    struct elf_span span =
        elf_file_find_symbol(file, "_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE",
                             &symbol)
            ? elf_file_span_at(file, symbol.address)
            : elf_file_section(file, ".rodata");
    const u8 *first = span.data, *end = span.data ? span.data + span.size : NULL;

    while (first && (first = memmem(first, end - first, narrow, strlen(narrow))) &&
           (size_t)(end - first) >= sizeof(node->bytecode_sizes)) {
        const u8 *second = memmem(first, sizeof(node->bytecode_sizes[0]), wide, strlen(wide));

        if (second && second - first >= MIN_BYTECODES) {
            node->bytecode_count = second - first;
            for (size_t row = 0; row < COUNT_OF(node->bytecode_sizes); row++)
                memcpy(node->bytecode_sizes[row], first + row * node->bytecode_count,
                       node->bytecode_count);
            return;
        }
        first++;
    }
}

void v8_find_tables(struct node *node, const struct elf_file *file)
{
    node->builtin_names = find_names(file);
    find_bytecode_sizes(node, file);
}

/* Each isolate has the addresses of all builtins, in their order. */
bool v8_read_builtin(struct v8 v8, u64 offset, struct script_function *function)
{
    const u64 isolate = v8.config->main_isolate;
    u64 start = memory_word(v8.memory, isolate + v8.config->isolate_builtins);
    SCOPED struct buffer table = {0};
    u64 nearest = UINT64_MAX, found = 0;

    if (!memory_append(v8.memory, isolate + v8.process->isolate_entries,
                       v8.process->builtin_count * sizeof(u64), &table))
        return false;

    struct reader entries = reader_over(table.data, table.size);

    for (u64 index = 0; reader_left(&entries); index++) {
        u64 distance = start + offset - reader_unsigned(&entries, 8);

        if (distance < nearest)
            nearest = distance, found = index;
    }

    SCOPED struct buffer name = {0};
    u64 text = memory_word(v8.memory, v8.process->builtin_names + found * NAME_ENTRY_SIZE);

    if (nearest > offset || !memory_append_text(v8.memory, text, V8_MAX_NAME, &name))
        return false;
    function->is_stub = true;
    function->is_internal = fnmatch(dispatch, buffer_text(&name), FNM_EXTMATCH) == 0;
    buffer_printf(&function->name, "Builtins_%s", buffer_text(&name));
    return true;
}
