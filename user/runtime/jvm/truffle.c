/* Truffle's polyglot contexts, each with the size of the objects that it retains. */
#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "runtime/jvm/object_graph.h"
#include "runtime/lines.h"

#include <fnmatch.h>

/* For all the contexts of a process, at one reading. */
#define WALK_TIME (500 * NS_PER_MS)
#define MAX_ATTEMPTS 3
#define MAX_ITEMS 65536
#define MARK_IS_UNLOCKED(mark) (((mark)&7) == 1)

struct truffle_notes {
    struct jvm jvm;
    u64 engine_class;
    u64 dropped_walks;
    u64 strays;
};

_Static_assert(sizeof(struct truffle_notes) <= sizeof(((struct runtime_instance *)0)->notes),
               "too large");

struct surveyed {
    u64 id;
    u64 context;
    u64 bytes, objects; /* plus one; 0 if they are not known */
    bool is_lower_bound;
    bool is_closed;
};

/* One attempt at all the contexts. */
struct survey {
    struct java java;
    u32 collections;
    u64 deadline;
    u64 heap_limit;
    u64 strays;
    ARRAY(struct surveyed) contexts;
};

/* Where Truffle's own calculation stops: at what contexts share, and at the host's objects. */
static enum object_rule rule_in_context(const char *class)
{
    static const char *const boundaries[] = {
        "java.lang.Class",
        "java.lang.ClassLoader",
        "java.lang.ClassValue",
        "java.lang.Thread",
        "org.graalvm.options.OptionValues",
        "org.graalvm.polyglot.*",
        "com.oracle.truffle.host.Host*",
        "com.oracle.truffle.polyglot.PolyglotImpl$VMObject",
        "com.oracle.truffle.polyglot.PolyglotContextConfig",
        "com.oracle.truffle.polyglot.PolyglotWrapper",
        "com.oracle.truffle.api.Assumption",
        "com.oracle.truffle.api.CallTarget",
        "com.oracle.truffle.api.Context*Local",
        "com.oracle.truffle.api.InstrumentInfo",
        "com.oracle.truffle.api.TruffleContext",
        "com.oracle.truffle.api.TruffleFile",
        "com.oracle.truffle.api.TruffleLanguage*",
        "com.oracle.truffle.api.TruffleLogger",
        "com.oracle.truffle.api.dsl.NodeFactory",
        "com.oracle.truffle.api.instrumentation.AllocationReporter",
        "com.oracle.truffle.api.instrumentation.ExecutionEventListener",
        "com.oracle.truffle.api.instrumentation.TruffleInstrument*",
        "com.oracle.truffle.api.io.TruffleProcessBuilder",
        "com.oracle.truffle.api.nodes.LanguageInfo",
        "com.oracle.truffle.api.nodes.Node",
        "com.oracle.truffle.api.source.Source",
        "com.oracle.truffle.api.source.SourceSection",
    };

    for (size_t i = 0; i < COUNT_OF(boundaries); i++)
        if (fnmatch(boundaries[i], class, 0) == 0)
            return OBJECT_SKIP;
    return OBJECT_FOLLOW;
}

/* The engines are the keys of a weak map. */
static enum object_rule rule_in_registry(const char *class)
{
    if (strcmp(class, "org.graalvm.polyglot.Engine") == 0)
        return OBJECT_COLLECT;
    return text_starts_with(class, "java.") && strcmp(class, "java.lang.ref.ReferenceQueue") != 0
               ? OBJECT_FOLLOW
               : OBJECT_SKIP;
}

static u32 length_of(struct java java, u64 array)
{
    return array ? MIN(memory_u32(java.memory, array + java.jvm->objects.array_length), MAX_ITEMS)
                 : 0;
}

static u64 item_of(struct java java, u64 array, u64 index)
{
    return java_reference_at(java, array + java.jvm->objects.object_array_items +
                                       index * java.jvm->objects.reference_size);
}

/* What stays the same when an object moves. 0 if it has none. */
static u32 identity_hash(struct java java, u64 object)
{
    u64 mark = memory_word(java.memory, object);

    return MARK_IS_UNLOCKED(mark) ? mark >> (java.jvm->version < 25 ? 8 : 11) & INT32_MAX : 0;
}

static bool is_closed(struct java java, u64 context)
{
    struct buffer state = {0};
    bool is_over =
        java_read_string(java, java_follow(java, java_follow(java, context, "state"), "name"),
                         &state) &&
        text_starts_with(buffer_text(&state), "CLOSED");

    buffer_free(&state);
    return is_over;
}

/* A context has no number, and seldom a hash. Its place in its engine's set stands in. */
static void list_contexts(struct survey *survey, u64 engine)
{
    struct java java = survey->java;
    u64 entries = java_follow(
        java, java_follow(java, java_follow(java, engine, "receiver"), "contexts"), "entries");

    for (u64 index = 0; index < length_of(java, entries) / 2; index++) {
        u64 context = java_follow(java, item_of(java, entries, 2 * index), "referent");

        if (context)
            array_push(&survey->contexts, {(u64)identity_hash(java, engine) << 16 | index, context,
                                           .is_closed = is_closed(java, context)});
    }
}

static void measure(struct survey *survey, struct surveyed *surveyed, u64 deadline)
{
    struct java java = survey->java;
    struct object_graph graph = {java, rule_in_context, deadline,
                                 .enough_bytes = survey->heap_limit};
    u64 languages = java_follow(java, surveyed->context, "contexts");

    for (u64 i = 0; i < length_of(java, languages); i++)
        object_graph_walk(
            &graph,
            java_follow(java, java_follow(java, item_of(java, languages, i), "env"), "context"));
    object_graph_walk(&graph, java_follow(java, surveyed->context, "contextLocals"));
    if (java_has_not_collected(java, survey->collections)) {
        surveyed->bytes = graph.bytes + 1;
        surveyed->objects = graph.objects + 1;
        surveyed->is_lower_bound = graph.is_cut_short;
        survey->strays += graph.strays;
    }
    object_graph_free(&graph);
}

static void list_engines(struct survey *survey, u64 engine_class)
{
    struct object_graph registry = {survey->java, rule_in_registry, .deadline = survey->deadline};

    object_graph_walk(&registry, java_follow_static(survey->java, engine_class, "ENGINES"));
    array_for_each (engine, &registry.collected)
        list_contexts(survey, *engine);
    object_graph_free(&registry);
}

static void report(const struct surveyed *surveyed, const struct memory *memory,
                   const struct reading_sink *sink)
{
    sink->take(sink->context,
               &(struct reading){.id = surveyed->id,
                                 .serial = 1,
                                 .label = surveyed->id,
                                 .used_bytes = surveyed->bytes,
                                 .objects = surveyed->objects,
                                 .is_lower_bound = surveyed->is_lower_bound,
                                 .is_closed = surveyed->is_closed},
               memory);
}

/* Reports those that are not in `done` yet, and adds them to it. Returns false if a collection got
 * in the way. The last attempt reports also those that it could not measure. */
static bool attempt(struct truffle_notes *notes, pid_t tid, u64 deadline, struct table *done,
                    bool is_last, const struct reading_sink *sink)
{
    struct memory memory = {.tid = tid, .cache = page_cache_new()};
    struct survey survey = {{&notes->jvm, &memory},
                            memory_u32(&memory, notes->jvm.collections),
                            deadline,
                            .heap_limit = sink->heap_limit};

    list_engines(&survey, notes->engine_class);

    bool is_listed = java_has_not_collected(survey.java, survey.collections), is_whole = is_listed;

    for (size_t i = 0; is_listed && i < survey.contexts.count; i++) {
        struct surveyed *surveyed = &survey.contexts.items[i];
        u64 now = now_ns();

        if (table_find(done, &surveyed->id, sizeof(u64)) != TABLE_NONE)
            continue;
        if (is_whole && !surveyed->is_closed && now < deadline) {
            measure(&survey, surveyed, now + (deadline - now) / (survey.contexts.count - i));
            is_whole = surveyed->bytes;
        }
        if (is_whole || is_last) {
            table_intern(done, &surveyed->id, sizeof(u64), NULL);
            report(surveyed, &memory, sink);
        }
    }
    /* No word of a context would mean that it has closed. */
    for (size_t i = 0; !is_listed && is_last && i < sink->known_count; i++)
        if (table_find(done, &sink->known[i].id, sizeof(u64)) == TABLE_NONE)
            report(&(struct surveyed){.id = sink->known[i].id}, &memory, sink);
    notes->strays += survey.strays;
    array_free(&survey.contexts);
    page_cache_free(memory.cache);
    return is_whole;
}

static bool find_engine_class(struct truffle_notes *notes, pid_t tid)
{
    struct memory cached = {.tid = tid, .cache = page_cache_new()};

    java_find_classes((struct java){&notes->jvm, &cached},
                      (const char *const[]){"org.graalvm.polyglot.Engine"}, &notes->engine_class,
                      1);
    page_cache_free(cached.cache);
    if (notes->engine_class && !notes->jvm.objects.heap_size)
        log_warning("Truffle's contexts cannot be read under ZGC or Shenandoah; to see them, start "
                    "Java with -XX:+UseG1GC");
    return notes->engine_class;
}

static void read_statistics(struct runtime_instance *instance, const struct memory *memory,
                            const struct reading_sink *sink)
{
    struct truffle_notes *notes = (struct truffle_notes *)instance->notes;
    struct reading process = {.subject = SUBJECT_PROCESS};
    u64 deadline = now_ns() + WALK_TIME;
    struct table done = {0};

    if ((!notes->engine_class && !find_engine_class(notes, memory->tid)) ||
        !notes->jvm.objects.heap_size)
        return;
    for (int count = 1; count <= MAX_ATTEMPTS &&
                        !attempt(notes, memory->tid, deadline, &done, count == MAX_ATTEMPTS, sink);
         count++)
        notes->dropped_walks++;
    table_free(&done);
    reading_add(&process, MEASURE_COUNTER, "heap_walks_dropped", notes->dropped_walks);
    reading_add(&process, MEASURE_COUNTER, "heap_walk_strays", notes->strays);
    sink->take(sink->context, &process, memory);
}

static enum attach_result attach(struct runtime_instance *instance, const struct memory *memory,
                                 const struct loaded_files *files)
{
    enum attach_result result = jvm_attach(instance, memory, files, NULL);

    /* A mismatch is for the JVM's own runtime to report. */
    if (result == ATTACH_MISMATCH)
        memset(instance->notes, 0, sizeof(instance->notes));
    return result == ATTACH_MISMATCH ? ATTACH_DONE : result;
}

static bool read_function(const struct runtime_instance *instance, const struct memory *memory,
                          u64 address, struct script_function *function)
{
    (void)instance, (void)memory;
    buffer_printf(&function->name, "0x%lx", address);
    return true;
}

const struct runtime_ops truffle_runtime = {
    .detect = jvm_detect_guest,
    .attach = attach,
    .read_function = read_function,
    .line = lines_first_only,
    .context_kind = "polyglot context",
    .has_no_list = true,
    .contexts_have_no_ticks = true,
    .read_statistics = read_statistics,
};
