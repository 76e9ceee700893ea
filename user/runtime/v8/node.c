/* Node.js as a runtime. It reads what a function record asks for, while the collector runs on. */
#include "runtime/v8/walk.h"

#include "base/table.h"
#include "runtime/lines.h"

#define MAX_TRIES 4

static u64 value_of(u64 label)
{
    return label & ((1ULL << V8_LABEL_SHIFT) - 1);
}

static bool read_code(struct v8 v8, u64 *facts, u64 label, struct script_function *function)
{
    enum v8_label kind = label >> V8_LABEL_SHIFT;
    u64 shared = facts[V8_FACT_SHARED], serial = facts[V8_FACT_SERIAL];

    if (shared && v8_identify(v8, shared) != facts[V8_FACT_IDENTITY]) {
        shared = facts[V8_FACT_SHARED] =
            v8_find_function(v8, facts[V8_FACT_ISOLATE], facts[V8_FACT_IDENTITY]);
        if (!shared)
            return false;
    }
    if (kind == V8_LABEL_INSTRUCTION || kind == V8_LABEL_CALL)
        return v8_read_compiled(v8, facts, value_of(label), kind == V8_LABEL_CALL, function);
    if (kind == V8_LABEL_GUESS) {
        if (v8_read_compiled(v8, facts, value_of(label), true, function))
            return true;
        script_function_free(function);
        *function = (struct script_function){0};
    }
    return kind == V8_LABEL_INTERPRETED
               ? v8_read_interpreted(v8, serial, shared, function)
               : v8_read_function_at(v8, serial, shared, V8_NO_POSITION, function);
}

struct collections {
    u64 counts;
    u32 state;
};

static struct collections collections_of(struct v8 v8, u64 isolate)
{
    const struct memory live = memory_live(v8.memory);

    return (struct collections){memory_word(&live, isolate + v8.config->isolate_compactions),
                                memory_u32(&live, isolate + v8.config->isolate_heap_state)};
}

/* What a collection moves stays readable until that ends. A reading counts if none has ended
 * meanwhile. After the walk's epoch, only the frame's function can vouch for an address. */
static bool read_between_collections(struct v8 v8, u64 label, struct script_function *function)
{
    struct memory cached = memory_cached(v8.memory);
    struct function_facts facts;
    bool is_read = false, is_calm = false;

    v8.memory = &cached;
    for (int try = 0; try < MAX_TRIES && !is_calm &&
                      memory_read(&cached, FUNCTION_FACTS_ADDRESS, &facts, sizeof(facts));
         try++) {
        struct collections before = collections_of(v8, facts.words[V8_FACT_ISOLATE]);

        script_function_free(function);
        *function = (struct script_function){0};
        page_cache_forget(cached.cache);
        is_read = read_code(v8, facts.words, label, function);

        struct collections after = collections_of(v8, facts.words[V8_FACT_ISOLATE]);

        is_calm = before.counts == after.counts && before.state == after.state;
        is_read &= facts.words[V8_FACT_SHARED] || function->is_stub ||
                   v8_epoch(after.state, after.counts) == facts.words[V8_FACT_EPOCH];
    }
    page_cache_free(cached.cache);
    return is_read && is_calm;
}

static bool read_function(const struct runtime_instance *instance, const struct memory *memory,
                          u64 label, struct script_function *function)
{
    struct v8 v8 = v8_of(instance, memory);

    switch (label >> V8_LABEL_SHIFT) {
    case V8_LABEL_GC:
        buffer_add_text(&function->name, "gc");
        return true;
    case V8_LABEL_COMPILATION:
        buffer_add_text(&function->name, "compilation");
        return true;
    case V8_LABEL_WORKER:
        return node_read_worker_name(v8, value_of(label), &function->name);
    case V8_LABEL_BUILTIN:
        return v8_read_builtin(v8, value_of(label), function);
    default:
        return read_between_collections(v8, label, function);
    }
}

/* The identity has no address in it, so a function keeps its name when the collector moves it. */
static u64 identify_function(const struct runtime_instance *instance, const struct memory *memory,
                             u64 label)
{
    struct function_facts facts;

    (void)instance;
    if ((label != V8_LABEL(V8_LABEL_INTERPRETED, 0) && label != V8_LABEL(V8_LABEL_FUNCTION, 0)) ||
        !memory_read(memory, FUNCTION_FACTS_ADDRESS, &facts, sizeof(facts)))
        return 0;

    const u64 identity[] = {label, facts.words[V8_FACT_SERIAL], facts.words[V8_FACT_IDENTITY]};

    return hash_bytes(identity, sizeof(identity));
}

const struct runtime_ops v8_runtime = {
    .detect = node_detect,
    .attach = node_attach,
    .own_files = "?(lib)node*",
    .dispatch = (const char *const[]){"v8::internal::*::Invoke", "v8::internal::Invoke",
                                      "v8::internal::Execution::*", "v8::Function::Call",
                                      "v8::internal::*HandleApiCall*", NULL},
    .read_function = read_function,
    .identify_function = identify_function,
    .line = lines_find,
    .compiles_frames = true,
    .context_kind = "isolate",
    .phases = (const char *const[]){"gc", "compilation", NULL},
    .read_statistics = node_read_statistics,
    .name_regions = node_name_regions,
    .walk_objects = node_walk_objects,
    .own_heap = "JavaScript's objects; -e objects shows what holds them",
};
