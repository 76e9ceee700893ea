#include "runtime/runtime.h"

#include "binary/code_search.h"

#include <fnmatch.h>

#define DECLARE_RUNTIME(name) extern const struct runtime_ops name##_runtime;
FOR_EACH_RUNTIME(DECLARE_RUNTIME)

#define LIST_RUNTIME(name) &name##_runtime,
const struct runtime_ops *const runtimes[RUNTIME_COUNT] = {FOR_EACH_RUNTIME(LIST_RUNTIME)};

void interpreter_add_range(struct interpreter *interpreter, struct code_range range, u8 flag)
{
    if (range.size && interpreter->code_count < COUNT_OF(interpreter->code))
        interpreter->code[interpreter->code_count++] = (struct interpreter_code){range, flag};
}

void interpreter_add_code(struct interpreter *interpreter, const struct elf_file *file,
                          const struct unwind_table *table, struct code_range function, u8 flag)
{
    interpreter_add_range(interpreter, function, flag);
    interpreter_add_range(interpreter, code_cold_part(file, table, function), flag);
}

/* A program that refers to a library's variable gets its own copy, and that is the one in use. */
u64 loaded_variable(const struct loaded_files *files, const char *name, u64 linked)
{
    const struct loaded_file *file = &files->interpreters[0], *program = &files->program;
    struct elf_symbol copy;

    if (program->elf && program->elf != file->elf &&
        elf_file_find_symbol(program->elf, name, &copy))
        return program->bias + copy.address;
    return linked ? file->bias + linked : 0;
}

u64 loaded_code(const struct loaded_files *files, u32 offset)
{
    u64 address = 0;

    elf_file_address_of(files->interpreters[0].elf, offset, &address);
    return files->interpreters[0].bias + address;
}

u64 runtime_find_constant(const struct elf_file *file, const void *bytes, size_t size)
{
    struct elf_span constants = elf_file_section(file, ".rodata");
    const u8 *found = constants.data ? memmem(constants.data, constants.size, bytes, size) : NULL;

    return found ? constants.address + (found - constants.data) : 0;
}

bool runtime_is_dispatch(const struct runtime_ops *runtime, const char *function)
{
    for (const char *const *pattern = runtime->dispatch; pattern && *pattern; pattern++)
        if (fnmatch(*pattern, function, 0) == 0)
            return true;
    return false;
}

void script_function_free(struct script_function *function)
{
    buffer_free(&function->name);
    buffer_free(&function->file);
    buffer_free(&function->lines);
    if (function->inlined_into)
        script_function_free(function->inlined_into);
    free(function->inlined_into);
    function->inlined_into = NULL;
}
