/* Truffle as a runtime: attaching to it inside a JVM. */
#include "runtime/jvm/truffle.h"

#include "base/log.h"
#include "runtime/lines.h"

enum class_id {
    OLDER_TARGET, /* before 23.1 it was part of the compiler */
    TARGET,
    CONTEXT,
    HOST,
    CACHE,
    FRAME,
    DESCRIPTOR,
    PYTHON_INFO,
    PYTHON_ROOT,
    PYTHON_OPCODES,
    CLASS_COUNT,
};

static const char *const class_names[CLASS_COUNT] = {
    [OLDER_TARGET] = "org.graalvm.compiler.truffle.runtime.hotspot.HotSpotOptimizedCallTarget",
    [TARGET] = "com.oracle.truffle.runtime.hotspot.HotSpotOptimizedCallTarget",
    [CONTEXT] = "com.oracle.truffle.polyglot.PolyglotContextImpl",
    [HOST] = "com.oracle.truffle.host.HostContext",
    [CACHE] = "java.lang.ClassValue",
    [FRAME] = "com.oracle.truffle.api.impl.FrameWithoutBoxing",
    [DESCRIPTOR] = "com.oracle.truffle.api.frame.FrameDescriptor",
    [PYTHON_INFO] = "com.oracle.graal.python.nodes.bytecode.FrameInfo",
    [PYTHON_ROOT] = "com.oracle.graal.python.nodes.bytecode.PBytecodeRootNode",
    [PYTHON_OPCODES] = GRAALPY_OPCODES,
};

/* Guests, contexts and Python's lines are each left unread if one of their fields is missing. */
static struct truffle_config describe(struct java java, const u64 *classes, u64 target_class)
{
    const struct jvm *jvm = java.jvm;
    struct truffle_config config = {
        jvm->objects,
        jvm->walker,
        jvm->scopes,
        .is_collecting = jvm->is_collecting,
        .target_class = target_class,
        .context_class = classes[CONTEXT],
        .frame_class = classes[FRAME],
        .target_number = java_field_offset(java, target_class, "id"),
        .context_host = java_field_offset(java, classes[CONTEXT], TRUFFLE_HOST),
        .host_cache = java_field_offset(java, classes[HOST], TRUFFLE_CACHE),
        .cache_hash = java_field_offset(java, classes[CACHE], TRUFFLE_CACHE_HASH),
        .frame_descriptor = java_field_offset(java, classes[FRAME], "descriptor"),
        .frame_numbers = java_field_offset(java, classes[FRAME], "indexedPrimitiveLocals"),
        .descriptor_info = java_field_offset(java, classes[DESCRIPTOR], "descriptorInfo"),
        .info_root = java_field_offset(java, classes[PYTHON_INFO], "rootNode"),
        .root_position_slot = java_field_offset(java, classes[PYTHON_ROOT], "bcioffset"),
    };

    if (config.target_number)
        config.guest_call = java_find_method(
            java, memory_word(java.memory, target_class + jvm->class_super), "executeRootNode");
    if (config.context_host && config.host_cache && config.cache_hash)
        config.thread_locals = jvm->thread_guest_locals;
    if (config.frame_descriptor && config.frame_numbers && config.descriptor_info &&
        config.info_root && config.root_position_slot)
        config.python_info_class = classes[PYTHON_INFO];
    return config;
}

/* Most JVMs never load Truffle, and one that does may load Python later. */
static enum attach_result attach(struct runtime_instance *instance, const struct memory *memory,
                                 const struct loaded_files *files)
{
    enum attach_result result = jvm_attach(instance, memory, files, NULL);
    struct truffle_notes *notes = (struct truffle_notes *)instance->notes;

    /* A mismatch is for the JVM's own runtime to report. */
    if (result == ATTACH_MISMATCH)
        *notes = (struct truffle_notes){0};
    if (result != ATTACH_DONE)
        return result == ATTACH_MISMATCH ? ATTACH_DONE : result;

    struct memory cached = memory_cached(memory);
    struct java java = java_of(instance, &cached);
    u64 classes[CLASS_COUNT];

    java_find_classes(java, class_names, classes, CLASS_COUNT);

    u64 target_class = classes[TARGET] ?: classes[OLDER_TARGET];

    instance->is_partial = !classes[PYTHON_ROOT] || !classes[PYTHON_INFO];
    if (classes[CONTEXT] && !java.jvm->objects.heap_size) {
        log_warning("Truffle's guests and contexts cannot be read under ZGC or Shenandoah; to see "
                    "them, start Java with -XX:+UseG1GC");
        instance->is_partial = false;
    } else if (target_class) {
        struct truffle_config config = describe(java, classes, target_class);

        graalpy_read_instructions(java, classes[PYTHON_OPCODES]);
        notes->finds_contexts = config.guest_call && config.thread_locals;
        memcpy(instance->config.words, &config, sizeof(config));
    }
    page_cache_free(cached.cache);
    return ATTACH_DONE;
}

/* If the id differs, the collector has moved the target, and BPF will send its new address. */
static bool read_target_at(struct java java, u64 target, struct script_function *function)
{
    struct function_facts facts;

    truffle_read_target(java, target, function);
    function->tier = TIER_INTERPRETED;
    return function->name.size &&
           memory_read(java.memory, FUNCTION_FACTS_ADDRESS, &facts, sizeof(facts)) &&
           java_number(java, target, "id") == facts.words[TRUFFLE_FACT_NUMBER];
}

static bool read_function(const struct runtime_instance *instance, const struct memory *memory,
                          u64 address, struct script_function *function)
{
    if (!(address & TRUFFLE_LABEL_CONTEXT))
        return java_read_between_collections(java_of(instance, memory), read_target_at, address,
                                             function);
    buffer_printf(&function->name, "0x%llx", address & ~TRUFFLE_LABEL_CONTEXT);
    return true;
}

const struct runtime_ops truffle_runtime = {
    .detect = jvm_detect_guest,
    .attach = attach,
    .loaded_with = "*.@(OptimizedCallTarget.executeRootNode|PBytecodeRootNode.*)",
    .read_function = read_function,
    .line = lines_find,
    .context_kind = "polyglot context",
    .has_no_list = true,
    .read_statistics = truffle_read_statistics,
};
