/* pymalloc, which serves objects of up to 512 bytes without calling malloc. */
#include "runtime/cpython/cpython.h"

#include "binary/code_search.h"

/* Setting the allocator up takes its address a few times. */
#define MAX_PLAIN_REFERENCES 24

/* The first argument is a context. */
static const struct allocator_function functions[] = {
    {"_PyObject_Malloc", .size = 2},
    {"_PyObject_Free", .freed = 2},
    {"_PyObject_Calloc", .size = 3, .count = 2},
    {"_PyObject_Realloc", .size = 3, .freed = 2},
};

static size_t count_references(const struct elf_file *file, u64 address)
{
    size_t count = 0;

    for (u64 at = 0; (at = code_next_reference(file, address, at));)
        count++;
    return count;
}

/* A profile-guided build compares the allocator with pymalloc wherever it is called, and then runs
 * a copy of it in place. */
static const char *refusal(const struct elf_file *file, const struct elf_file *debug)
{
    struct elf_symbol symbol;

    if (elf_file_find_symbol(file, "_Py_MergeZeroLocalRefcount", NULL))
        return "a free-threaded build takes its objects from mimalloc, by inlined code";
    if (!elf_file_find_symbol(file, functions[0].name, &symbol) &&
        !(debug && elf_file_find_symbol(debug, functions[0].name, &symbol)))
        return "it is stripped of its allocator's symbols";
    return count_references(file, symbol.address) > MAX_PLAIN_REFERENCES
               ? "its allocator is inlined into the callers"
               : NULL;
}

/* A free-threaded build would refuse to start with PYTHONMALLOC=malloc. */
static const char *bypass(const struct interpreter *interpreter)
{
    return strstr(interpreter->version, "free-threaded") ? NULL : "PYTHONMALLOC=malloc";
}

const struct allocator cpython_allocator = {functions, COUNT_OF(functions),
                                            (const char *const[]){"", NULL}, .refusal = refusal,
                                            .bypass = bypass};
