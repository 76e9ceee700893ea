/* Each isolate is a context: the main thread's, and one for each worker. This reads their heaps. */
#include "runtime/v8/node.h"

#include "arch.h"

#define MAX_PAGES (1 << 18)
#define PAGE_ALIGNMENT (256 << 10)
#define SEMISPACES_IN_LIMIT 3 /* two, and as much for large young objects */
#define DEFAULT_WORKER_NAME "WorkerThread"

/* 0 while it starts or ends. */
static u64 find_worker(struct v8 v8, u64 isolate, u64 loop)
{
    u64 field = memory_word(v8.memory, loop - 8);

    for (int i = 0; i < NODE_WORKER_WORDS; i++, field += 8)
        if (memory_word(v8.memory, field) == isolate)
            return node_is_stack_limit(memory_word(v8.memory, field + NODE_WORKER_STACK(v8.config)),
                                       loop)
                       ? field
                       : 0;
    return 0;
}

struct node_isolates node_list_isolates(struct v8 v8)
{
    const struct v8_config *config = v8.config;
    struct node_isolates isolates = {0};
    u64 entry = memory_word(v8.memory, config->isolates);

    for (int i = 0; entry && i < V8_MAX_ISOLATES; i++, entry = memory_word(v8.memory, entry)) {
        u64 isolate = memory_word(v8.memory, entry + NODE_ENTRY_ISOLATE);
        u64 data = memory_word(v8.memory, entry + NODE_ENTRY_DATA);
        u64 worker =
            isolate == config->main_isolate
                ? 0
                : find_worker(v8, isolate, memory_word(v8.memory, data + config->data_loop));

        if (worker || isolate == config->main_isolate)
            array_push(
                &isolates.all,
                {isolate, worker,
                 1 + (worker ? memory_word(v8.memory, worker + NODE_WORKER_ID(v8.config)) : 0)});
    }
    return isolates;
}

bool node_read_worker_name(struct v8 v8, u64 worker, struct buffer *name)
{
    u64 id, text[2];

    if (!worker) {
        buffer_add_text(name, "main");
        return true;
    }
    if (!memory_read(v8.memory, worker + NODE_WORKER_ID(v8.config), &id, sizeof(id)) ||
        !memory_read(v8.memory, worker + NODE_WORKER_NAME(v8.config), text, sizeof(text)))
        return false;
    if (text[1] <= V8_MAX_NAME)
        memory_append(v8.memory, text[0], text[1], name);
    if (!strcmp(buffer_text(name), DEFAULT_WORKER_NAME))
        name->size = 0;
    if (!name->size)
        buffer_printf(name, "worker %lu", id);
    return true;
}

static u64 heap_of(struct v8 v8, const struct node_isolate *isolate)
{
    return isolate->address + v8.process->isolate_heap;
}

static u64 space_at(struct v8 v8, u64 heap, u64 id)
{
    return memory_word(v8.memory, heap + v8.layout->heap_spaces + 8 * id);
}

/* It includes the rest of the page that each space is filling. */
static u64 used_bytes(struct v8 v8, u64 heap)
{
    const struct v8_layout *layout = v8.layout;
    u64 sum = 0;

    for (u64 id = 0; layout->spaces[id]; id++) {
        char kind = layout->spaces[id];
        u64 space = kind == SPACE_UNUSED ? 0 : space_at(v8, heap, id);

        if (space)
            sum += memory_word(
                v8.memory,
                space + (kind == SPACE_YOUNG ? layout->young_size + v8.config->mutex_excess
                         : kind == SPACE_PAGED || kind == SPACE_CODE ? layout->paged_size
                                                                     : layout->large_size));
    }
    return sum;
}

static u64 limit_bytes(struct v8 v8, u64 heap)
{
    const struct v8_layout *layout = v8.layout;
    u64 limits = layout->heap_limits ? memory_word(v8.memory, heap + layout->heap_limits) : heap;

    return memory_word(v8.memory, limits + layout->heap_old_limit) +
           SEMISPACES_IN_LIMIT * memory_word(v8.memory, heap + layout->heap_semispace_limit);
}

void node_read_statistics(struct runtime_instance *instance, const struct memory *memory,
                          const struct reading_sink *sink)
{
    struct v8 v8 = v8_of(instance, memory);
    SCOPED struct node_isolates isolates = node_list_isolates(v8);

    array_for_each (isolate, &isolates.all) {
        u64 heap = heap_of(v8, isolate), counts = isolate->address + v8.config->isolate_compactions;
        u32 state = memory_u32(memory, isolate->address + v8.config->isolate_heap_state);
        u64 before = memory_word(memory, counts);
        struct reading reading = {.id = isolate->address,
                                  .serial = isolate->serial,
                                  .label = V8_LABEL(V8_LABEL_WORKER, isolate->worker),
                                  .used_bytes = used_bytes(v8, heap) + 1};

        /* A collection counts an object in two spaces, or in none, while it moves it. */
        reading.is_unmeasured = state || memory_word(memory, counts) != before;
        reading_add(&reading, MEASURE_COUNTER, "gc_runs", before >> 32);
        reading_add(&reading, MEASURE_GAUGE, "heap_limit_bytes", limit_bytes(v8, heap));
        sink->take(sink->context, &reading, memory);
    }
}

static void name_pages(struct v8 v8, u64 space, const struct region_sink *sink)
{
    const struct v8_layout *layout = v8.layout;
    u64 page = memory_word(v8.memory, space + layout->space_pages), words[64];

    for (int i = 0;
         page && i < MAX_PAGES && memory_read(v8.memory, page, words, layout->page_next + 8);
         i++, page = words[layout->page_next / 8]) {
        u64 start = words[layout->page_start / 8], end = words[layout->page_end / 8];

        /* The list has changed meanwhile. */
        if (start >= end || end - start > UINT32_MAX || !start)
            return;
        sink->take(sink->context, start & -(u64)PAGE_ALIGNMENT,
                   (end + SMALLEST_PAGE_SIZE - 1) & -(u64)SMALLEST_PAGE_SIZE, "JavaScript heap");
    }
}

void node_name_regions(const struct runtime_instance *instance, const struct memory *memory,
                       const struct region_sink *sink)
{
    struct v8 v8 = v8_of(instance, memory);
    SCOPED struct node_isolates isolates = node_list_isolates(v8);

    array_for_each (isolate, &isolates.all) {
        u64 range = memory_word(memory, isolate->address + v8.config->isolate_code_range);
        u64 code[2];

        if (memory_read(memory, range + V8_CODE_RANGE_START, code, sizeof(code)) &&
            code[1] <= UINT32_MAX)
            sink->take(sink->context, code[0], code[0] + code[1], "code space");
        for (u64 id = 0; v8.layout->spaces[id]; id++) {
            char kind = v8.layout->spaces[id];
            u64 space = space_at(v8, heap_of(v8, isolate), id);

            if (space && kind == SPACE_YOUNG) {
                name_pages(v8, space + v8.layout->to_space + v8.config->mutex_excess, sink);
                name_pages(v8, space + v8.layout->from_space + v8.config->mutex_excess, sink);
            } else if (space && (kind == SPACE_PAGED || kind == SPACE_LARGE)) {
                name_pages(v8, space, sink);
            }
        }
    }
}
