/* HotSpot as a runtime: recognising it, and its threads, stubs and regions of memory. */
#include "runtime/jvm/object_graph.h"

#include "base/text.h"
#include "runtime/lines.h"

#include <stdio.h>

#define MAX_THREADS_SEARCHED 65536
#define MAX_STUB_NAME 256
#define MAX_SPACE_NODES 65536

/* Not in the JVM's tables: from a metaspace context to its list, and on to each reservation. */
#define CONTEXT_LIST 8
#define LIST_FIRST_NODE 16

struct space_node {
    u64 next;
    u64 start;
    u64 size;
};

/* 0 if the file is no JVM's. */
static int jvm_version(const struct elf_file *file)
{
    static const char before[] = "Server VM (";

    if (!elf_file_find_symbol(file, "gHotSpotVMStructs", NULL))
        return 0;

    u64 found = runtime_find_constant(file, before, strlen(before));
    char text[16] = {0};

    if (found)
        elf_file_read(file, found + strlen(before), text, sizeof(text) - 1);

    char *rest;
    int number = MAX((int)strtol(text, &rest, 10), 1);
    /* Before Java 9, HotSpot had numbers of its own, such as 25.472-b08 in Java 8. */
    bool is_own_number =
        *rest == '.' && text_starts_with(rest + 1 + strspn(rest + 1, "0123456789"), "-b");

    return !is_own_number ? number : number >= 25 ? 8 : number > 20 ? 7 : 6;
}

bool jvm_is_known(int version)
{
    return version == 11 || version == 17 || version == 21 || version == 25;
}

struct interpreter *jvm_detect_guest(const struct elf_file *file, const struct unwind_table *table)
{
    (void)table;
    return jvm_is_known(jvm_version(file)) ? alloc_zeroed(sizeof(struct interpreter)) : NULL;
}

static struct interpreter *detect(const struct elf_file *file, const struct unwind_table *table)
{
    int version = jvm_version(file);
    struct interpreter *interpreter = version ? alloc_zeroed(sizeof(*interpreter)) : NULL;

    (void)table;
    if (!interpreter)
        return NULL;
    snprintf(interpreter->version, sizeof(interpreter->version), "HotSpot %d", version);
    if (!jvm_is_known(version))
        interpreter->refusal = "is not a version that this tracer knows (11, 17, 21 and 25 are)";
    else if (version < OLDEST_JAVA)
        interpreter->refusal = "is not read on " ARCH_NAME;
    return interpreter;
}

static enum attach_result attach(struct runtime_instance *instance, const struct memory *memory,
                                 const struct loaded_files *files)
{
    return jvm_attach(instance, memory, files, (struct hotspot_config *)instance->config.words);
}

static bool read_routine(struct java java, u64 address, struct buffer *name)
{
    struct jvm_routine routine;

    if (jvm_find_routine(java, NULL, address, &routine))
        return memory_append_text(java.memory, routine.name, MAX_STUB_NAME, name);
    buffer_add_text(name, "StubRoutines");
    return true;
}

static bool read_code(struct java java, u64 address, struct script_function *function)
{
    if (address == HOTSPOT_LABEL_COMPILED)
        return hotspot_read_compiled(java, function);
    if (address & HOTSPOT_LABEL_ROUTINE)
        return read_routine(java, address & ~HOTSPOT_LABEL_ROUTINE, &function->name);
    function->tier = TIER_INTERPRETED;
    return hotspot_read_method(java, address, function);
}

static bool read_function(const struct runtime_instance *instance, const struct memory *memory,
                          u64 address, struct script_function *function)
{
    if (address == HOTSPOT_LABEL_GC || address == HOTSPOT_LABEL_COMPILATION) {
        buffer_add_text(&function->name, address == HOTSPOT_LABEL_GC ? "gc" : "compilation");
        return true;
    }
    if (address == HOTSPOT_LABEL_TASK)
        return jvm_read_task_name(memory, &function->name);
    function->is_stub = address & (HOTSPOT_LABEL_STUB | HOTSPOT_LABEL_ROUTINE);
    if (address & HOTSPOT_LABEL_STUB)
        return memory_append_text(memory, address & ~HOTSPOT_LABEL_STUB, MAX_STUB_NAME,
                                  &function->name);
    return java_read_between_collections(java_of(instance, memory), read_code, address, function);
}

static u64 identify_function(const struct runtime_instance *instance, const struct memory *memory,
                             u64 address)
{
    if (address != HOTSPOT_LABEL_COMPILED)
        return 0;

    struct memory cached = memory_cached(memory);
    u64 identity = hotspot_identify_compiled(java_of(instance, &cached));

    page_cache_free(cached.cache);
    return identity;
}

void java_list_threads(struct java java, struct buffer *threads)
{
    const struct jvm *jvm = java.jvm;
    u64 list = memory_word(java.memory, jvm->threads);

    if (!jvm->thread_next) {
        u32 count = memory_u32(java.memory, list + jvm->list_length);

        memory_append(java.memory, memory_word(java.memory, list + jvm->list_threads),
                      sizeof(u64) * MIN(count, MAX_THREADS_SEARCHED), threads);
        return;
    }
    for (u64 thread = list; thread && threads->size < sizeof(u64) * MAX_THREADS_SEARCHED;
         thread = memory_word(java.memory, thread + jvm->thread_next))
        buffer_add(threads, &thread, sizeof(thread));
}

/* After JDK 11 a JavaThread has a handle in place of its object. */
u64 java_thread_object(struct java java, u64 thread)
{
    u64 object = memory_word(java.memory, thread + java.jvm->thread_object);

    return object && java.jvm->version > 11 ? memory_word(java.memory, object) : object;
}

/* The thread pointer lies at the top of the thread's stack. */
static u64 find_thread(struct java java, u64 thread_pointer)
{
    const struct jvm *jvm = java.jvm;
    u64 found = 0, nearest = UINT64_MAX;
    SCOPED struct buffer threads = {0};

    java_list_threads(java, &threads);
    for (struct reader all = reader_over(threads.data, threads.size); reader_left(&all);) {
        u64 thread = reader_unsigned(&all, 8),
            distance = memory_word(java.memory, thread + jvm->thread_stack_top) - thread_pointer;

        if (distance < nearest)
            nearest = distance, found = thread;
    }
    return nearest < memory_word(java.memory, found + jvm->thread_stack_size) ? found : 0;
}

static bool read_thread_name(struct runtime_instance *instance, const struct memory *memory,
                             u64 thread_pointer, bool is_main_thread, struct buffer *name)
{
    struct java java = java_of(instance, memory);
    u32 collections = memory_u32(memory, java.jvm->collections);
    u64 thread = java.jvm->objects.heap_size ? find_thread(java, thread_pointer) : 0;
    u64 object = thread ? java_thread_object(java, thread) : 0;

    (void)is_main_thread;
    return object &&
           java_read_string(java, java_reference_at(java, object + java.jvm->thread_name), name) &&
           java_has_not_collected(java, collections);
}

static void name_regions(const struct runtime_instance *instance, const struct memory *memory,
                         const struct region_sink *sink)
{
    const struct hotspot_config *config = (const struct hotspot_config *)instance->config.words;
    const struct jvm *jvm = java_of(instance, memory).jvm;

    /* ZGC's is a range of addresses that only holds its heap somewhere. */
    if (jvm->heap_size < 1ULL << 42)
        sink->take(sink->context, jvm->heap_start, jvm->heap_start + jvm->heap_size, "Java heap");
    sink->take(sink->context, config->code_start, config->code_start + config->code_size,
               "code cache");
    for (size_t i = 0; i < COUNT_OF(jvm->class_spaces); i++) {
        struct space_node node = {
            .next =
                memory_word(memory, memory_word(memory, memory_word(memory, jvm->class_spaces[i]) +
                                                            CONTEXT_LIST) +
                                        LIST_FIRST_NODE)};

        for (int count = 0; count < MAX_SPACE_NODES && node.next &&
                            memory_read(memory, node.next, &node, sizeof(node));
             count++)
            if ((node.start | node.size) % SMALLEST_PAGE_SIZE == 0 && node.size <= UINT32_MAX)
                sink->take(sink->context, node.start, node.start + node.size, "class metadata");
    }
}

/* The JVM counts deoptimisations by their reasons, and has the total first. */
static void read_statistics(struct runtime_instance *instance, const struct memory *memory,
                            const struct reading_sink *sink)
{
    struct reading process = {.subject = SUBJECT_PROCESS};
    u64 address = java_of(instance, memory).jvm->deoptimizations;
    u32 total;

    if (!address || !memory_read(memory, address, &total, sizeof(total)))
        return;
    reading_add(&process, MEASURE_COUNTER, DEOPTIMIZATIONS, total);
    sink->take(sink->context, &process, memory);
}

struct hook_search {
    const struct elf_file *file;
    struct hook hooks[2];
};

/* The rest of each name differs between versions, and a cold part has a suffix. */
static bool match_hook(const struct elf_symbol *symbol, void *context)
{
    struct hook_search *search = context;
    u64 offset;

    for (struct hook *hook = search->hooks; hook < search->hooks + COUNT_OF(search->hooks); hook++)
        if (text_starts_with(symbol->name, hook->name) && !strchr(symbol->name, '.') &&
            elf_file_offset_of(search->file, symbol->address, &offset))
            hook->function = offset;
    return true;
}

static void allocation_hooks(const struct interpreter *interpreter, const struct elf_file *file,
                             struct hooks *hooks)
{
    struct hook_search search = {file,
                                 {{"_ZN11AllocTracer27send_allocation_in_new_tlabE",
                                   .id = HOTSPOT_HOOK_NEW_BUFFER, .argument_count = 4},
                                  {"_ZN11AllocTracer28send_allocation_outside_tlabE",
                                   .id = HOTSPOT_HOOK_LARGE_OBJECT, .argument_count = 3}}};

    (void)interpreter;
    elf_file_each_symbol(file, match_hook, &search);
    for (size_t i = 0;
         i < COUNT_OF(search.hooks) && search.hooks[0].function && search.hooks[1].function; i++)
        array_push(&hooks->all, search.hooks[i]);
}

static bool name_allocated(const struct runtime_instance *instance, const struct memory *memory,
                           u64 class, struct buffer *name)
{
    return java_read_type_name(java_of(instance, memory), class, name);
}

static const char *objects_refusal(const struct runtime_instance *instance)
{
    return java_of(instance, NULL).jvm->objects.heap_size
               ? NULL
               : "ZGC and Shenandoah move objects all the time; with G1, Parallel or Serial they "
                 "can be read";
}

const struct runtime_ops hotspot_runtime = {
    .allocation_hooks = allocation_hooks,
    .name_allocated = name_allocated,
    .walk_objects = hotspot_walk_objects,
    .objects_refusal = objects_refusal,
    .own_heap = "Java's objects, classes and compiled code; -e objects shows what holds the first",
    .detect = detect,
    .attach = attach,
    .own_files = "libjvm.so",
    .dispatch = (const char *const[]){"JavaCalls::*", "jni_invoke_*", "thread_entry", NULL},
    .read_function = read_function,
    .identify_function = identify_function,
    .line = lines_find,
    .compiles_frames = true,
    .read_statistics = read_statistics,
    .read_thread_name = read_thread_name,
    .name_regions = name_regions,
};
