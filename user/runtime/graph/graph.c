#include "runtime/graph/graph.h"

#include "base/clock.h"

#include <ctype.h>

#define BATCH_SIZE (1 << 21)
#define TURNS_PER_CLOCK_CHECK 1024
#define MAX_IDENTIFIER_SIZE 200

/* Past this, the newest references are visited at once, which keeps the queue from growing. Their
 * children come in small batches, and have room for two. */
#define MAX_PENDING (6 << 20)
#define NESTED_BATCH_SIZE (1 << 15)
#define MAX_NESTING 64

/* Past this, a weak reference counts as any other. */
#define MAX_WEAKLY_HELD (1 << 20)

/* A bit for each word, in blocks. These take 160 MiB when they are full. */
#define MARKED_BLOCK_SIZE (64 * 1024)
#define MAX_MARKED_BLOCKS (160 * 1024)

void graph_free(struct graph *graph)
{
    queue_free(&graph->pending);
    queue_free(&graph->weakly_held);
    table_free(&graph->marks);
    array_free(&graph->contexts);
    graph->last_marks = NULL;
}

void graph_restart(struct graph *graph)
{
    graph_free(graph);
    graph->total = (struct object_sums){0};
    graph->strays = 0;
    graph->is_cut_short = graph->has_gaps = graph->has_moved = false;
    page_cache_forget(graph->memory->cache);
    if (graph->paths)
        paths_clear_sums(graph->paths);
}

u32 graph_name(struct graph *graph, enum name_kind kind, const char *text)
{
    return graph->paths ? paths_name(graph->paths, kind, text) : NO_NAME;
}

u32 graph_step(struct graph *graph, u32 path, u32 name)
{
    return graph->paths && name != NO_NAME ? paths_step(graph->paths, path, name) : path;
}

u32 graph_add_root(struct graph *graph, u32 context, const char *name)
{
    return graph_step(graph, context, graph_name(graph, NAME_VARIABLE, name));
}

u32 graph_add_context(struct graph *graph, u64 id, const char *name)
{
    u32 path = graph_step(graph, NO_PATH, graph_name(graph, NAME_CONTEXT, name));

    array_push(&graph->contexts, {id, path});
    return path;
}

/* The byte with an object's mark. Null if its block has none, and is to get none. */
static u8 *find_mark(struct graph *graph, u64 address, bool adds)
{
    u64 block = address / MARKED_BLOCK_SIZE;

    if (!graph->last_marks || block != graph->last_block) {
        graph->marks.value_size = MARKED_BLOCK_SIZE / sizeof(u64) / 8;
        graph->last_block = block;
        graph->last_marks = adds && table_count(&graph->marks) < MAX_MARKED_BLOCKS
                                ? table_put(&graph->marks, &block, sizeof(block), NULL)
                                : table_get(&graph->marks, &block, sizeof(block));
    }
    return graph->last_marks ? graph->last_marks + address % MARKED_BLOCK_SIZE / 64 : NULL;
}

static u8 mark_bit(u64 address)
{
    return 1 << address / sizeof(u64) % 8;
}

bool graph_is_marked(struct graph *graph, u64 address)
{
    const u8 *mark = find_mark(graph, address, false);

    return mark && (*mark & mark_bit(address));
}

bool graph_mark(struct graph *graph, u64 address)
{
    u8 *mark = find_mark(graph, address, true);

    graph->is_cut_short |= !mark;
    if (!mark || (*mark & mark_bit(address)))
        return false;
    *mark |= mark_bit(address);
    return true;
}

bool graph_goes_on(struct graph *graph)
{
    if (++graph->turns % TURNS_PER_CLOCK_CHECK == 0)
        graph->is_cut_short |=
            now_ns() > graph->deadline || (graph->is_cancelled && *graph->is_cancelled);
    graph->is_cut_short |= (graph->enough.bytes && graph->total.bytes > graph->enough.bytes) ||
                           (graph->enough.objects && graph->total.objects > graph->enough.objects);
    return !graph->is_cut_short;
}

static void visit_batch(struct graph *graph, struct batch *batch)
{
    u64 outer_level = graph->level;

    batch_sort(batch);
    graph->level = batch->level + 1;
    for (size_t i = 0; i < batch->all.count && graph_goes_on(graph); i++)
        graph->visit(graph, batch->all.items[i]);
    graph->level = outer_level;
    batch_free(batch);
}

void graph_reach(struct graph *graph, struct reference reference, u32 name)
{
    if (!reference.address || graph->is_cut_short || !graph_mark(graph, reference.address))
        return;
    reference.path = graph_step(graph, reference.path, name);
    queue_add(&graph->pending, reference, graph->level,
              graph->nesting ? NESTED_BATCH_SIZE : BATCH_SIZE);

    size_t room = MAX_PENDING + (size_t)graph->nesting * 2 * NESTED_BATCH_SIZE;

    if (graph->pending.count < room)
        return;
    room -= graph->nesting ? NESTED_BATCH_SIZE : 2 * BATCH_SIZE;
    graph->is_cut_short |= graph->nesting++ == MAX_NESTING;
    while (graph->pending.count > room && !graph->is_cut_short)
        visit_batch(graph, queue_take(&graph->pending, graph->pending.newest));
    graph->nesting--;
}

void graph_reach_weakly(struct graph *graph, struct reference reference, u32 name)
{
    if (graph->weakly_held.count >= MAX_WEAKLY_HELD) {
        graph_reach(graph, reference, name);
    } else if (reference.address && !graph_is_marked(graph, reference.address)) {
        reference.path = graph_step(graph, reference.path, name);
        queue_add(&graph->weakly_held, reference, 0, BATCH_SIZE);
    }
}

void graph_count(struct graph *graph, u32 path, struct object_sums sums)
{
    graph->total.objects += sums.objects;
    graph->total.bytes += sums.bytes;
    if (graph->paths)
        paths_add(graph->paths, path, sums);
}

void graph_run(struct graph *graph)
{
    while (graph->pending.oldest && !graph->is_cut_short)
        visit_batch(graph, queue_take(&graph->pending, graph->pending.oldest));
}

void graph_finish(struct graph *graph)
{
    for (graph_run(graph); graph->weakly_held.oldest && !graph->is_cut_short; graph_run(graph)) {
        struct batch *batch = queue_take(&graph->weakly_held, graph->weakly_held.oldest);

        array_for_each (reference, &batch->all)
            graph_reach(graph, *reference, NO_NAME);
        batch_free(batch);
    }
}

bool graph_is_identifier(struct buffer *text)
{
    const u8 *bytes = (const u8 *)buffer_text(text);

    for (size_t i = 0; i < text->size; i++)
        if (!isalnum(bytes[i]) && bytes[i] != '_' && bytes[i] < 0x80)
            return false;
    return text->size && text->size <= MAX_IDENTIFIER_SIZE && !isdigit(*bytes);
}
