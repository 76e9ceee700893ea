/* Prints the tracer's offsets for one version, for the test that compares them with headers. */
#include "runtime/cpython/layout.h"

#include <stdio.h>
#include <stdlib.h>

#define WALKER(field) printf(#field " %u\n", layout.walker.field)
#define OTHER(field) printf(#field " %u\n", layout.field)
#define SLOT(field) printf("slot_" #field " %u\n", layout.slots.field)

int main(int count, char **arguments)
{
    struct cpython_layout layout;

    if (count != 3 ||
        !cpython_layout_for(&layout, (int)strtol(arguments[1], NULL, 10), *arguments[2] == '1'))
        return 1;
    WALKER(runtime_interpreters), WALKER(interpreter_next), WALKER(interpreter_threads),
        WALKER(thread_previous), WALKER(thread_next), WALKER(thread_interpreter), WALKER(thread_id),
        WALKER(thread_serial), WALKER(thread_frame), WALKER(cframe_frame), WALKER(cframe_previous),
        WALKER(frame_previous), WALKER(frame_code), WALKER(frame_instruction), WALKER(frame_entry),
        WALKER(frame_entry_owner), WALKER(frame_bytecode_index), WALKER(object_type),
        WALKER(code_name), WALKER(code_qualified_name), WALKER(code_file), WALKER(code_first_line),
        WALKER(code_lines), WALKER(code_version), WALKER(code_bytecode_copies), WALKER(code_size),
        WALKER(bytes_length), WALKER(bytes_data), WALKER(text_length), WALKER(text_state),
        WALKER(text_kind_shift), WALKER(text_ascii_data), WALKER(text_compact_data),
        WALKER(interpreter_id), WALKER(gc_collecting), WALKER(gc_statistics),
        WALKER(gc_statistics_size), WALKER(runtime_gil), WALKER(interpreter_gil),
        WALKER(interpreter_stopper);
    OTHER(interpreter_modules), OTHER(object_size), OTHER(dict_keys), OTHER(dict_values),
        OTHER(type_dict_offset), OTHER(type_basic_size), OTHER(type_flags), OTHER(type_cached_keys);
    SLOT(runtime_interpreters), SLOT(interpreter_next), SLOT(interpreter_threads),
        SLOT(interpreter_modules), SLOT(thread_frame), SLOT(thread_id), SLOT(frame_instruction),
        SLOT(frame_entry), SLOT(code_file), SLOT(code_size), SLOT(interpreter_id),
        SLOT(interpreter_gc), SLOT(interpreter_gil), SLOT(gc_collecting);
    return 0;
}
