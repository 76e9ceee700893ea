/* Starlark, as Bazel runs it inside a JVM. */
#include "runtime/starlark.h"

#include "base/log.h"
#include "base/text.h"
#include "runtime/jvm/jvm.h"
#include "runtime/lines.h"

#define EVAL "net.starlark.java.eval."
#define BAZEL "com.google.devtools.build.lib."

enum class_id {
    THREAD,
    FRAME,
    FUNCTION,
    DEFINITION,
    LOCATION,
    LIST,
    BUILTIN,
    NATIVE_RULE,
    STARLARK_RULE,
    RULE_CLASS,
    CLASS_COUNT,
};

static const char *const class_names[CLASS_COUNT] = {
    [THREAD] = EVAL "StarlarkThread",
    [FRAME] = EVAL "StarlarkThread$Frame",
    [FUNCTION] = EVAL "StarlarkFunction",
    [DEFINITION] = "net.starlark.java.syntax.Resolver$Function",
    [LOCATION] = "net.starlark.java.syntax.Location",
    [LIST] = "java.util.ArrayList",
    [BUILTIN] = EVAL "BuiltinFunction",
    [NATIVE_RULE] = BAZEL "packages.RuleFactory$BuiltinRuleFunction",
    [STARLARK_RULE] = BAZEL "analysis.starlark.StarlarkRuleClassFunctions$StarlarkRuleFunction",
    [RULE_CLASS] = BAZEL "packages.RuleClass",
};

/* Returns false if one of the fields is not there. */
static bool find_fields(struct java java, const u64 *classes, struct starlark_config *config)
{
    const struct {
        u32 *offset;
        enum class_id class;
        const char *name;
    } fields[] = {
        {&config->thread_calls, THREAD, "callstack"},
        {&config->list_items, LIST, "elementData"},
        {&config->list_size, LIST, "size"},
        {&config->frame_thread, FRAME, "thread"},
        {&config->frame_function, FRAME, "fn"},
        {&config->frame_location, FRAME, "loc"},
        {&config->function_definition, FUNCTION, "rfn"},
        {&config->definition_name, DEFINITION, "name"},
        {&config->definition_location, DEFINITION, "location"},
        {&config->location_file, LOCATION, "file"},
        {&config->location_line, LOCATION, "line"},
    };

    for (size_t i = 0; i < COUNT_OF(fields); i++)
        if (!(*fields[i].offset =
                  java_field_offset(java, classes[fields[i].class], fields[i].name)))
            return false;
    for (int kind = 0; kind < RULE_CLASS - BUILTIN; kind++) {
        u64 class = classes[BUILTIN + kind];
        u32 holder = kind ? java_field_offset(java, class, "ruleClass") : 0;
        u32 name = kind ? java_field_offset(java, classes[RULE_CLASS], "name")
                        : java_field_offset(java, class, "methodName");

        if (name && (holder || !kind))
            config->builtins[kind] = (__typeof__(config->builtins[0])){class, holder, name};
    }
    return true;
}

static size_t count_loaded(const u64 *classes, size_t end)
{
    size_t count = 0;

    for (size_t i = 0; i < end; i++)
        count += classes[i] != 0;
    return count;
}

/* Most JVMs never load Starlark, and Bazel loads it at its first command. */
static enum attach_result attach(struct runtime_instance *instance, const struct memory *memory,
                                 const struct loaded_files *files)
{
    enum attach_result result = jvm_attach(instance, memory, files, NULL);

    /* A mismatch is for the JVM's own runtime to report. */
    if (result != ATTACH_DONE)
        return result == ATTACH_MISMATCH ? ATTACH_DONE : result;

    struct memory cached = memory_cached(memory);
    struct java java = java_of(instance, &cached);
    struct starlark_config config = {java.jvm->objects, .thread_class = 0};
    u64 classes[CLASS_COUNT];

    java_find_classes(java, class_names, classes, CLASS_COUNT);
    if (count_loaded(classes, BUILTIN) < BUILTIN) {
        instance->is_partial = true;
    } else if (!config.objects.heap_size) {
        log_warning("Starlark's stacks cannot be read under ZGC or Shenandoah, so these are Java "
                    "stacks; for Starlark's, start Bazel with --host_jvm_args=-XX:+UseG1GC");
    } else if (!find_fields(java, classes, &config)) {
        log_warning("this Starlark does not have the fields that this tracer expects (those of "
                    "Bazel 4 to 9), so these are Java stacks");
    } else {
        config.thread_class = classes[THREAD];
        config.function_class = classes[FUNCTION];
        memcpy(instance->config.words, &config, sizeof(config));
        instance->has_stand_ins = count_loaded(classes, CLASS_COUNT) < CLASS_COUNT;
    }
    page_cache_free(cached.cache);
    return ATTACH_DONE;
}

static bool read_text(const struct memory *memory, u64 fact, struct buffer *to)
{
    size_t size = (fact & ~STARLARK_TEXT_IS_WIDE) >> STARLARK_TEXT_SIZE_SHIFT;
    struct memory copy = {.pieces = memory->pieces, .pieces_size = memory->pieces_size};
    SCOPED struct buffer bytes = {0};
    bool is_read = memory_append(&copy, fact % (1ULL << STARLARK_TEXT_SIZE_SHIFT), size, &bytes);

    /* Bazel keeps UTF-8 in Latin-1 strings, a byte in each letter. */
    if (fact & STARLARK_TEXT_IS_WIDE)
        text_add_units(to, bytes.data, bytes.size, 2);
    else
        buffer_add(to, bytes.data, bytes.size);
    buffer_add_text(to, size == STARLARK_MAX_TEXT ? "…" : "");
    return is_read;
}

static bool read_function(const struct runtime_instance *instance, const struct memory *memory,
                          u64 address, struct script_function *function)
{
    struct function_facts facts;

    (void)address;

    if (!memory_read(memory, FUNCTION_FACTS_ADDRESS, &facts, sizeof(facts)))
        return false;
    /* Other callables, such as providers, make their names in code. */
    if (facts.words[STARLARK_FACT_CLASS])
        return java_name_by_class(java_of(instance, memory), facts.words[STARLARK_FACT_CLASS],
                                  function);
    if (!read_text(memory, facts.words[STARLARK_FACT_NAME], &function->name) ||
        !read_text(memory, facts.words[STARLARK_FACT_FILE], &function->file))
        return false;
    function->first_line = facts.words[STARLARK_FACT_LINE];
    if (!function->file.size)
        buffer_add_text(&function->file, "<builtin>");
    if (strcmp(buffer_text(&function->name), "<toplevel>") == 0) {
        function->name.size = 0;
        buffer_add(&function->name, function->file.data, function->file.size);
    }
    return true;
}

const struct runtime_ops starlark_runtime = {
    .detect = jvm_detect_guest,
    .attach = attach,
    .written_in = EVAL "!(CpuProfiler*)",
    .read_function = read_function,
    .line = lines_are_positions,
    .context_kind = "Starlark thread",
};
