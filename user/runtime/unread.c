/* Runtimes whose stacks the tracer does not read. Each can list its code in a perf map. */
#include "runtime/lines.h"
#include "runtime/runtime.h"

#include <stdio.h>

static const struct unread {
    const char *symbol;
    const char *name;
    const char *advice;
} known[] = {
    {"coreclr_initialize", ".NET", "start .NET with DOTNET_PerfMapEnabled=3 in its environment"},
    {"erl_drv_thread_create", "Erlang", "start Erlang with `+JPperf map`, as in ERL_FLAGS"},
    {"mono_jit_init", "Mono", "start Mono with --jitmap"},
    {"luaJIT_setmode", "LuaJIT", "build LuaJIT with -DLUAJIT_USE_PERFTOOLS"},
};

static bool find_known(const struct elf_symbol *symbol, void *found)
{
    for (size_t i = 0; symbol->binding != STB_LOCAL && i < COUNT_OF(known); i++)
        if (symbol->name[0] == known[i].symbol[0] && !strcmp(symbol->name, known[i].symbol))
            *(const struct unread **)found = &known[i];
    return !*(const struct unread **)found;
}

static struct interpreter *detect(const struct elf_file *file,
                                  const struct unwind_table *table __attribute__((unused)))
{
    const struct unread *found = NULL;

    elf_file_each_symbol(file, find_known, &found);
    if (!found)
        return NULL;

    struct interpreter *runtime = alloc_zeroed(sizeof(*runtime));

    snprintf(runtime->version, sizeof(runtime->version), "%s", found->name);
    runtime->advice = found->advice;
    return runtime;
}

static enum attach_result attach(struct runtime_instance *instance __attribute__((unused)),
                                 const struct memory *memory __attribute__((unused)),
                                 const struct loaded_files *files __attribute__((unused)))
{
    return ATTACH_DONE;
}

const struct runtime_ops unread_runtime = {
    .own_heap = "the objects that its collector manages; -e rss shows their memory",
    .detect = detect,
    .attach = attach,
    .line = lines_first_only};
