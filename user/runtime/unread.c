/* Runtimes whose stacks the tracer does not read. Most can list their code in a perf map. */
#include "runtime/lines.h"
#include "runtime/perf_map.h"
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

/* Deno and Bun export only what Node's addons call. */
static const struct unread deno = {
    NULL, "Deno",
    "start Deno with DENO_V8_FLAGS=--perf-basic-prof,--interpreted-frames-native-stack"};
static const struct unread bun = {NULL, "Bun",
                                  "Bun cannot list it for a profiler, but has --cpu-prof"};

static const struct unread *find_host_of_addons(const struct elf_file *file)
{
    static const char variable[] = "DENO_V8_FLAGS";

    if (!elf_file_section(file, ".rodata").data ||
        !elf_file_find_symbol(file, "napi_module_register", NULL) ||
        elf_file_find_symbol(file, NODE_START, NULL))
        return NULL;
    if (elf_file_section(file, ".bun").data)
        return &bun;
    return runtime_find_constant(file, variable, strlen(variable)) ? &deno : NULL;
}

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
    found = found ?: find_host_of_addons(file);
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
