#include "statistics/contexts.h"

#include "base/text.h"

#include <search.h>

static int by_identity(const void *left, const void *right)
{
    const struct context *a = left, *b = right;

    return ORDER(a->stats.id, b->stats.id) ?: ORDER(a->serial, b->serial);
}

void contexts_init(struct contexts *contexts, struct process_stats *process)
{
    *contexts = (struct contexts){.process = process, .types = TABLE_OF(struct type_stats)};
}

static void context_free(void *pointer)
{
    struct context *context = pointer;

    measures_free(&context->stats.usage.measures);
    free(context->stats.history.readings);
    free(context->stats.own_name);
    free(context);
}

void contexts_free(struct contexts *contexts)
{
    tdestroy(contexts->tree, context_free);
    table_for_each (struct type_stats, type, &contexts->types) {
        measures_free(&type->folded.usage.measures);
        measures_free(&type->all.usage.measures);
    }
    array_free(&contexts->process->types);
    array_free(&contexts->process->contexts);
    table_free(&contexts->types);
}

static struct context *find(const struct contexts *contexts, u64 id, u64 serial)
{
    struct context key = {.stats.id = id, .serial = serial};
    struct context **found = tfind(&key, &contexts->tree, by_identity);

    return found ? *found : NULL;
}

struct context *contexts_get(struct contexts *contexts, u64 id, u64 serial, enum runtime_id runtime)
{
    struct context *context = find(contexts, id, serial);

    if (context)
        return context;
    context = find(contexts, id, 0);
    if (context && !context->stats.is_closed) {
        tdelete(context, &contexts->tree, by_identity);
    } else {
        context = alloc_zeroed(sizeof(*context));
        *context =
            (struct context){.stats = {.id = id, .number = ++contexts->count, .heap = UNKNOWN_HEAP},
                             .first_objects = UNKNOWN,
                             .last_trace = TABLE_NONE,
                             .last_thread = TABLE_NONE,
                             .runtime = runtime};
        array_push(&contexts->process->contexts, &context->stats);
    }
    context->serial = serial;
    if (!tsearch(context, &contexts->tree, by_identity))
        abort();
    return context;
}

static struct type_stats *type_named(struct contexts *contexts, const struct runtime_ops *runtime,
                                     const char *name)
{
    bool added;
    u32 id = table_intern(&contexts->types, name, strlen(name), &added);
    struct type_stats *type = table_value(&contexts->types, id);

    if (added) {
        *type = (struct type_stats){runtime->context_kind,
                                    table_key(&contexts->types, id, NULL),
                                    runtime->phases,
                                    runtime->contexts_have_own_heaps,
                                    .folded.heap = UNKNOWN_HEAP,
                                    .all.heap = UNKNOWN_HEAP};
    }
    return type;
}

void contexts_name(struct contexts *contexts, struct context *context, const char *name)
{
    const char *type_name = name;

    if (context_is_named(context))
        return;
    context->awaits_name = false;
    if (text_starts_with(name, "0x"))
        type_name = "[unnamed]";
    else if (table_count(&contexts->types) >= MAX_TYPES &&
             !table_get(&contexts->types, name, strlen(name)))
        type_name = "[other]";
    context->stats.type = type_named(contexts, runtimes[context->runtime], type_name);
    free(context->stats.own_name);
    context->stats.own_name = type_name == name ? NULL : alloc_text(name);
}

/* A reading can find a context whose name is still in the ring buffer. */
static void name_for_now(struct contexts *contexts, struct context *context)
{
    if (context->stats.type)
        return;
    contexts_name(contexts, context, "[unknown]");
    context->awaits_name = true;
}

static void add_known(u64 *sum, u64 more)
{
    if (more != UNKNOWN)
        *sum = more + (*sum == UNKNOWN ? 0 : *sum);
}

/* A closed context's heap is gone, and only its peak still counts. */
static void add_to_total(struct type_total *total, const struct context_stats *context)
{
    total->count++;
    total->usage.cpu_ns += context->usage.cpu_ns;
    total->lower_bounds |=
        context->lower_bounds & (context->is_closed ? LOWER_BOUND_PEAK | LOWER_BOUND_COUNTERS : ~0);
    measures_add(&total->usage.measures, &context->usage.measures, !context->is_closed);
    if (context->heap.peak + 1 > total->heap.peak + 1)
        total->heap.peak = context->heap.peak;
    if (context->is_closed)
        return;
    add_known(&total->heap.used, context->heap.used);
    add_known(&total->heap.allocated, context->heap.allocated);
    add_known(&total->heap.objects, context->heap.objects);
}

void contexts_total(struct contexts *contexts)
{
    table_for_each (struct type_stats, type, &contexts->types) {
        measures_free(&type->all.usage.measures);
        type->all = type->folded;
        type->all.usage.measures = (struct measures){0};
        measures_add(&type->all.usage.measures, &type->folded.usage.measures, false);
        type->live = 0;
    }
    array_for_each (context, &contexts->process->contexts) {
        name_for_now(contexts, context_of(*context));
        add_to_total(&(*context)->type->all, *context);
        (*context)->type->live += !(*context)->is_closed;
    }
    contexts->process->types.count = 0;
    table_for_each (struct type_stats, type, &contexts->types)
        if (type->all.count)
            array_push(&contexts->process->types, type);
}

void contexts_fold(struct contexts *contexts)
{
    struct process_stats *process = contexts->process;
    size_t kept = 0;

    array_for_each (entry, &process->contexts) {
        struct context_stats *context = *entry;

        if (!context->is_closed) {
            process->contexts.items[kept++] = context;
            continue;
        }
        name_for_now(contexts, context_of(context));
        add_to_total(&context->type->folded, context);
        tdelete(context, &contexts->tree, by_identity);
        context_free(context);
    }
    process->contexts.count = kept;
}
