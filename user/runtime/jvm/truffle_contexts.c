/* Truffle's polyglot contexts, each with the size of the objects that it retains. */
#include "base/clock.h"
#include "base/text.h"
#include "runtime/jvm/object_graph.h"
#include "runtime/jvm/truffle.h"

#include <fnmatch.h>

/* For all the contexts of a process, at one reading. */
#define WALK_TIME NS_PER_SECOND

/* Walks take at most one part in so many of a CPU, and searches for the engines' class likewise. */
#define CPU_SHARE 5
#define SEARCH_SHARE 200
#define MAX_ATTEMPTS 3
#define MAX_ITEMS 8192
#define MAX_WALKED_OBJECTS (8 << 20)

struct surveyed {
    u64 id;
    u64 context;
    u64 bytes, objects; /* plus one; 0 if they are not known */
    bool is_lower_bound;
};

/* One attempt at all the contexts. */
struct survey {
    struct java java;
    u32 collections;
    u64 heap_limit;
    bool has_ticks;
    u64 strays;
    u64 short_walks;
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
    return MIN(java_length(java, array), MAX_ITEMS);
}

static bool is_closed(struct java java, u64 context)
{
    SCOPED struct buffer state = {0};

    return java_read_string(java, java_follow(java, java_follow(java, context, "state"), "name"),
                            &state) &&
           text_starts_with(buffer_text(&state), "CLOSED");
}

static bool has_id(const struct survey *survey, u64 id)
{
    array_for_each (surveyed, &survey->contexts)
        if (surveyed->id == id)
            return true;
    return false;
}

/* One that is still being made has no cache yet, and so no id. */
static void list_contexts(struct survey *survey, u64 engine)
{
    struct java java = survey->java;
    u64 entries = java_follow(
        java, java_follow(java, java_follow(java, engine, "receiver"), "contexts"), "entries");

    for (u64 index = 0; index < length_of(java, entries) / 2; index++) {
        u64 context = java_follow(java, java_item(java, entries, 2 * index), "referent");
        u64 cache = java_follow(java, java_follow(java, context, TRUFFLE_HOST), TRUFFLE_CACHE);

        if (cache && !is_closed(java, context))
            array_push(&survey->contexts,
                       {.id = truffle_context_id(java_number(java, cache, TRUFFLE_CACHE_HASH)),
                        .context = context});
    }
}

static void measure(struct survey *survey, struct surveyed *surveyed, u64 deadline)
{
    struct java java = survey->java;
    struct graph graph = {java.memory, deadline,
                          .enough = {MAX_WALKED_OBJECTS, survey->heap_limit}};
    struct java_walk walk = {&graph, java, rule_in_context, .gives_up_until = UINT64_MAX};
    u64 languages = java_follow(java, surveyed->context, "contexts");

    java_walk_begin(&walk);
    for (u64 i = 0; i < length_of(java, languages); i++)
        java_walk_reach(
            &walk,
            java_follow(java, java_follow(java, java_item(java, languages, i), "env"), "context"),
            0, NO_PATH, NO_NAME);
    java_walk_reach(&walk, java_follow(java, surveyed->context, "contextLocals"), 0, NO_PATH,
                    NO_NAME);
    graph_finish(&graph);
    if (java_has_not_collected(java, survey->collections)) {
        surveyed->bytes = graph.total.bytes + 1;
        surveyed->objects = graph.total.objects + 1;
        surveyed->is_lower_bound = graph.is_cut_short;
        survey->strays += graph.strays;
        survey->short_walks += graph.is_cut_short;
    }
    java_walk_end(&walk);
    graph_free(&graph);
}

static void list_engines(struct survey *survey, u64 engine_class)
{
    struct graph graph = {survey->java.memory, .deadline = now_ns() + WALK_TIME};
    struct java_walk registry = {&graph, survey->java, rule_in_registry,
                                 .gives_up_until = UINT64_MAX};

    java_walk_begin(&registry);
    java_walk_reach(&registry, java_follow_static(survey->java, engine_class, "ENGINES"), 0,
                    NO_PATH, NO_NAME);
    graph_finish(&graph);
    array_for_each (engine, &registry.collected)
        list_contexts(survey, *engine);
    java_walk_end(&registry);
    graph_free(&graph);
}

static void report(const struct survey *survey, const struct surveyed *surveyed,
                   const struct reading_sink *sink)
{
    sink->take(sink->context,
               &(struct reading){.id = surveyed->id,
                                 .serial = 1,
                                 .label = TRUFFLE_LABEL_CONTEXT | surveyed->id,
                                 .has_no_ticks = !survey->has_ticks,
                                 .used_bytes = surveyed->bytes,
                                 .objects = surveyed->objects,
                                 .is_lower_bound = surveyed->is_lower_bound,
                                 .is_unmeasured = !surveyed->bytes},
               survey->java.memory);
}

/* Returns false if a collection got in the way. What was measured until then is still reported. */
static bool measure_all(struct survey *survey, u64 deadline, u64 turn)
{
    size_t count = survey->contexts.count;

    for (size_t i = 0; i < count && now_ns() < deadline; i++) {
        struct surveyed *surveyed = &survey->contexts.items[(i + turn) % count];
        u64 now = now_ns();

        measure(survey, surveyed, now + (deadline - MIN(now, deadline)) / (count - i));
        if (!surveyed->bytes)
            return false;
    }
    return true;
}

static void report_all(const struct survey *survey, bool is_listed, const struct reading_sink *sink)
{
    const struct memory *memory = survey->java.memory;

    for (size_t i = 0; is_listed && i < survey->contexts.count; i++)
        report(survey, &survey->contexts.items[i], sink);
    for (const struct known_context *known = sink->known; known < sink->known + sink->known_count;
         known++)
        if (!is_listed || !has_id(survey, known->id))
            sink->take(sink->context,
                       &(struct reading){.id = known->id,
                                         .serial = 1,
                                         .label = TRUFFLE_LABEL_CONTEXT | known->id,
                                         .has_no_ticks = !survey->has_ticks,
                                         .is_unmeasured = true,
                                         .is_closed = is_listed},
                       memory);
}

/* Returns false if it is to be tried again at once. */
static bool attempt(struct truffle_notes *notes, const struct memory *live, u64 deadline,
                    bool is_last, const struct reading_sink *sink)
{
    struct memory memory = memory_cached(live);
    struct survey survey = {{&notes->jvm, &memory},
                            memory_u32(&memory, notes->jvm.collections),
                            sink->heap_limit,
                            .has_ticks = notes->finds_contexts};

    list_engines(&survey, notes->engine_class);

    bool is_listed = java_has_not_collected(survey.java, survey.collections);
    bool is_whole = is_listed && measure_all(&survey, deadline, notes->dropped_walks);

    notes->dropped_walks += !is_whole && deadline;
    if (is_whole || is_last) {
        report_all(&survey, is_listed, sink);
        notes->strays += survey.strays;
        notes->short_walks += survey.short_walks;
    }
    array_free(&survey.contexts);
    page_cache_free(memory.cache);
    return is_whole || is_last;
}

static bool find_engine_class(struct truffle_notes *notes, const struct memory *live)
{
    struct memory cached = memory_cached(live);

    java_find_classes((struct java){&notes->jvm, &cached},
                      (const char *const[]){"org.graalvm.polyglot.Engine"}, &notes->engine_class,
                      1);
    page_cache_free(cached.cache);
    return notes->engine_class;
}

void truffle_read_statistics(struct runtime_instance *instance, const struct memory *memory,
                             const struct reading_sink *sink)
{
    struct truffle_notes *notes = (struct truffle_notes *)instance->notes;
    struct reading process = {.subject = SUBJECT_PROCESS};
    u64 start = now_ns(), deadline = start < notes->next_walk ? 0 : start + WALK_TIME;

    if (!notes->engine_class && deadline && notes->jvm.version && !find_engine_class(notes, memory))
        notes->next_walk = start + (now_ns() - start) * SEARCH_SHARE;
    if (!notes->engine_class || !notes->jvm.objects.heap_size)
        return;
    for (int count = 1; !attempt(notes, memory, deadline, count == MAX_ATTEMPTS, sink);)
        count++;
    if (deadline)
        notes->next_walk = start + (now_ns() - start) * CPU_SHARE;
    reading_add(&process, MEASURE_COUNTER, "heap_walks_dropped", notes->dropped_walks);
    reading_add(&process, MEASURE_COUNTER, "heap_walks_cut_short", notes->short_walks);
    reading_add(&process, MEASURE_COUNTER, "heap_walk_strays", notes->strays);
    sink->take(sink->context, &process, memory);
}
