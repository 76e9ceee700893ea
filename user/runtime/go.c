/* Go's goroutines, their labels, and its collector. Its frames are read in binary/go_table.c. */
#include "runtime/go.h"

#include "base/text.h"
#include "binary/go_rules.h"
#include "runtime/goroutines.h"
#include "runtime/lines.h"
#include "runtime/runtime.h"

#include <stdio.h>

#define FIRST_VERSION 18
#define LAST_VERSION_WITH_A_MAP 23
#define VERSION_IN_BUILD_INFO 32
#define NOTE_BIAS 0

struct go_interpreter {
    struct interpreter base;
    struct go_config config;
    u64 thread_local_slot; /* as it was linked, or 0 */
    struct goroutine_places places;
};

/* Where a `g` has its id and its labels, in each version from the first. */
static const u16 layouts[][2] = {{152, 360}, {152, 360}, {152, 360}, {152, 344}, {152, 344},
                                 {160, 352}, {160, 352}, {152, 344}, {152, 352}};

/* A stack that passes through one of these is the collector's work. */
static const char *const collector[] = {
    "runtime.gcBgMarkWorker", "runtime.gcAssistAlloc", "runtime.gcStart",    "runtime.gcMarkDone",
    "runtime.bgsweep",        "runtime.sweepone",      "runtime.bgscavenge", "runtime.wbBufFlush",
};

/* 0 if the file does not tell, as with a development build. */
static u32 minor_version(const struct elf_file *file)
{
    struct elf_span section = elf_file_section(file, ".go.buildinfo");
    struct reader reader = reader_over(section.data, section.size);
    char version[16] = "";

    reader_take(&reader, VERSION_IN_BUILD_INFO);

    u64 size = reader_uleb(&reader);
    const char *text = reader_take(&reader, size);

    if (text)
        memcpy(version, text, MIN(size, sizeof(version) - 1));
    return strncmp(version, "go1.", 4) ? 0 : strtoul(version + 4, NULL, 10);
}

static void find_collector(struct interpreter *go, const struct go_table *table)
{
    struct go_function function;
    u64 offset;

    for (u32 index = 0; index < table->function_count; index++) {
        if (!go_table_function(table, index, &function) ||
            !text_starts_with(function.name, "runtime."))
            continue;
        for (size_t i = 0; i < COUNT_OF(collector); i++)
            if (!strcmp(function.name, collector[i]) &&
                elf_file_offset_of(table->file, function.address, &offset))
                interpreter_add_range(go, (struct code_range){offset, function.size},
                                      FRAME_COLLECTOR);
    }
}

static struct interpreter *detect(const struct elf_file *file,
                                  const struct unwind_table *unwind __attribute__((unused)))
{
    struct go_table table;
    u32 version = minor_version(file);

    go_table_read(&table, file);
    if (!table.function_count)
        return NULL;

    struct go_interpreter *go = alloc_zeroed(sizeof(*go));
    struct go_thread_layout thread = go_find_thread_layout(&table);

    snprintf(go->base.version, sizeof(go->base.version), version ? "Go 1.%u" : "Go", version);
    find_collector(&go->base, &table);
    go->places = goroutines_find(&table);
    if (version - FIRST_VERSION >= COUNT_OF(layouts))
        go->base.caveat = "is not one of Go 1.18 to 1.26, so its samples have no `task` and none "
                          "of the program's own labels";
    else if (!thread.is_known)
        go->base.caveat =
            "finds its goroutines in an unknown way, so its samples have no `task` and none of the "
            "program's own labels, and stacks that leave a goroutine's are cut";
    else
        go->config = (struct go_config){
            thread.thread_local, thread.user_goroutine, layouts[version - FIRST_VERSION][0],
            layouts[version - FIRST_VERSION][1], version <= LAST_VERSION_WITH_A_MAP};
    u64 text_offset;

    if (thread.thread_local_slot && elf_file_offset_of(file, table.text, &text_offset))
        go->thread_local_slot = thread.thread_local_slot - text_offset + table.text;
    return &go->base;
}

static enum attach_result attach(struct runtime_instance *instance, const struct memory *memory,
                                 const struct loaded_files *files)
{
    const struct go_interpreter *go = (const void *)files->interpreters[0].interpreter;
    struct go_config config = go->config;

    if (go->thread_local_slot) {
        config.thread_local =
            (s32)memory_u32(memory, files->interpreters[0].bias + go->thread_local_slot);
        /* The loader has not come to it yet. */
        if (config.thread_local >= 0)
            return ATTACH_NOT_READY;
    }
    memcpy(instance->config.words, &config, sizeof(config));
    instance->notes[NOTE_BIAS] = files->interpreters[0].bias;
    return ATTACH_DONE;
}

static enum task_listing read_tasks(const struct runtime_instance *instance,
                                    const struct memory *memory, const struct task_sink *sink)
{
    const struct goroutine_places *linked =
        &((const struct go_interpreter *)instance->interpreter)->places;
    u64 bias = instance->notes[NOTE_BIAS];
    struct goroutine_places places = {linked->all + bias, linked->runtime_start + bias,
                                      linked->runtime_end + bias, linked->main + bias};

    return linked->all ? goroutines_read(&places, (const struct go_config *)instance->config.words,
                                         memory, sink)
                       : TASKS_NONE;
}

static bool is_our_label(const char *key)
{
    static const char *const ours[] = {
        "pid",  "tid",   "boot", "process",   "thread", "container", "instance", "context", "phase",
        "task", "state", "tier", "namespace", "pod",    "unit",      "category", "bytes"};

    for (size_t i = 0; i < COUNT_OF(ours); i++)
        if (!strcmp(key, ours[i]))
            return true;
    return !*key || text_starts_with(key, "pprof::");
}

static char *take_text(struct reader *texts)
{
    u8 length = reader_byte(texts);
    const char *text = reader_take(texts, length);

    return alloc_printf("%.*s", text ? length : 0, text ?: "");
}

static void add_label(struct buffer *list, const char *prefix, const char *key, const char *value)
{
    buffer_printf(list, "%s%s%c%s%c", prefix, key, '\0', value, '\0');
}

static bool read_function(const struct runtime_instance *instance __attribute__((unused)),
                          const struct memory *memory, u64 address,
                          struct script_function *function)
{
    struct go_labels labels;

    if (!memory_read(memory, address, &labels, sizeof(labels)))
        return false;
    for (struct reader texts = reader_over(labels.texts, MIN(labels.size, sizeof(labels.texts)));
         reader_left(&texts) && !texts.failed;) {
        SCOPED char *key = take_text(&texts);
        SCOPED char *value = take_text(&texts);

        add_label(&function->lines, is_our_label(key) ? "go_" : "", key, value);
    }
    if (labels.is_cut)
        add_label(&function->lines, "", "go_labels", "[truncated]");
    return true;
}

static u32 size_without_padding(const struct go_table *table, const struct go_function *function)
{
    u32 size = 0;

    for (struct go_steps steps = go_steps(table, function->frame_sizes); go_steps_next(&steps);)
        size = steps.end;
    return MIN(size, function->size);
}

static void allocation_hooks(const struct interpreter *interpreter, const struct elf_file *file,
                             struct hooks *hooks)
{
    static const char *const names[] = {[GO_HOOK_SPAN_DONE] = "runtime.(*mcentral).uncacheSpan",
                                        [GO_HOOK_LARGE_OBJECT] = "runtime.(*mcache).allocLarge"};
    u32 version = minor_version(file);
    struct go_span_layout layout = {version <= 21 ? 56 : 50, version <= 21 ? 72 : 64,
                                    version == 21 ? 112 : 104};
    struct go_function function;
    struct go_table table;
    u64 offset;

    (void)interpreter;
    go_table_read(&table, file);
    memcpy(hooks->words, &layout, sizeof(layout));
    for (u32 index = 0; index < table.function_count && go_table_function(&table, index, &function);
         index++)
        for (size_t id = 0; id < COUNT_OF(names); id++)
            if (strcmp(function.name, names[id]) == 0 &&
                elf_file_offset_of(file, function.address, &offset))
                array_push(&hooks->all, {names[id], offset, .id = id,
                                         .function_size = size_without_padding(&table, &function),
                                         .is_go = true});
    if (version - FIRST_VERSION >= COUNT_OF(layouts) || hooks->all.count != COUNT_OF(names))
        hooks->all.count = 0;
}

const struct runtime_ops go_runtime = {.own_heap = "Go's objects; -e rss shows their memory",
                                       .allocation_hooks = allocation_hooks,
                                       .detect = detect,
                                       .attach = attach,
                                       .read_tasks = read_tasks,
                                       .read_function = read_function,
                                       .line = lines_first_only};
