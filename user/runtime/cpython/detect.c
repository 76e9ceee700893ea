/* Recognises CPython by what its file holds, never by the file's name. */
#include "runtime/cpython/cpython.h"

#include "binary/code_search.h"

#include <stdio.h>

#define DEBUG_COOKIE "xdebugpy"
#define RELEASE_CANDIDATE 0xc
#define FINAL_RELEASE(major, minor) ((major) << 24 | (minor) << 16 | 0xf0)
#define CODE_OBJECT_SIZE_TO_3_10 176

#define UNKNOWN_VERSION "is not a version that this tracer knows (3.8 to 3.15 are)"
#define UNKNOWN_LAYOUT "is a build whose structures this tracer does not know"

/* Before Py_Version, a function that each release added gives it away. */
static u32 version_from_exports(const struct elf_file *file)
{
    static const struct {
        const char *symbol;
        u32 version;
    } additions[] = {
        {"PyModule_AddObjectRef", FINAL_RELEASE(3, 10)},
        {"PyCMethod_New", FINAL_RELEASE(3, 9)},
        {"PyConfig_Read", FINAL_RELEASE(3, 8)},
    };

    for (size_t i = 0; i < COUNT_OF(additions); i++)
        if (elf_file_find_symbol(file, additions[i].symbol, NULL))
            return additions[i].version;
    return 0;
}

/* Builds that trace references, among others, have larger objects. */
static bool code_size_matches(const struct cpython *python, const struct elf_file *file)
{
    const struct cpython_layout *layout = &python->layout;
    u64 size;

    if (!python->code_type_address)
        return layout->minor >= 13;
    return elf_file_read(file, python->code_type_address + layout->type_basic_size, &size, 8) &&
           size == (layout->minor <= 10 ? CODE_OBJECT_SIZE_TO_3_10 : layout->walker.code_size);
}

static const char *identify(struct cpython *python, const struct elf_file *file)
{
    u64 words[CPYTHON_DEBUG_WORDS] = {0};
    struct elf_symbol symbol;
    u32 version = 0;

    elf_file_read(file, python->runtime_address, words, sizeof(words));

    bool describes_itself = memcmp(words, DEBUG_COOKIE, 8) == 0;
    bool is_free_threaded = describes_itself && words[2];

    if (describes_itself)
        version = words[1];
    else if (elf_file_find_symbol(file, "Py_Version", &symbol))
        elf_file_read(file, symbol.address, &version, sizeof(version));
    else
        version = version_from_exports(file);

    int major = (int)(version >> 24), minor = (u8)(version >> 16);
    char *name = python->interpreter.version;

    if (!version) {
        snprintf(name, sizeof(python->interpreter.version), "This CPython");
        return UNKNOWN_VERSION;
    }
    snprintf(name, sizeof(python->interpreter.version), "CPython %d.%d%s", major, minor,
             is_free_threaded ? " (free-threaded)" : "");
    if (major != 3 || !cpython_layout_for(&python->layout, minor, is_free_threaded))
        return UNKNOWN_VERSION;
    if ((u8)version >> 4 < RELEASE_CANDIDATE)
        return "is an alpha or beta release, whose structures may differ from the final one's";
    if (minor >= 13 && (!describes_itself || !cpython_layout_refine(&python->layout, words)))
        return UNKNOWN_LAYOUT;
    return python->runtime_address && code_size_matches(python, file) ? NULL : UNKNOWN_LAYOUT;
}

struct interpreter *cpython_detect(const struct elf_file *file, const struct unwind_table *table)
{
    /* A static, stripped binary may export nothing. The section still tells. */
    struct elf_span section = elf_file_section(file, ".PyRuntime");
    struct elf_symbol symbol;

    if (!section.data && !elf_file_find_symbol(file, "PyEval_EvalFrameEx", NULL))
        return NULL;

    struct cpython *python = alloc_zeroed(sizeof(*python));

    python->runtime_address =
        elf_file_find_symbol(file, "_PyRuntime", &symbol) ? symbol.address : section.address;
    if (elf_file_find_symbol(file, "PyCode_Type", &symbol))
        python->code_type_address = symbol.address;
    python->interpreter.refusal = identify(python, file);
    interpreter_add_code(&python->interpreter, file, table,
                         code_of_symbol(file, "_PyEval_EvalFrameDefault"), FRAME_EVALUATOR);
    return &python->interpreter;
}
