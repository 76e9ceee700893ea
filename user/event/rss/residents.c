#include "event/rss/residents.h"

#include "base/page.h"
#include "arch.h"
#include "base/ranges.h"
#include "stack/sweep.h"
#include "target/memory_file.h"

#define MAX_RANGES (1 << 19)

struct resident {
    u64 stack;
    u64 bytes_per_page; /* that each page stands for */
};

#define ranges_for_each(range, ranges)                                                             \
    for (const struct range *range = ranges_first(ranges, 0, UINT64_MAX); range;                   \
         range = ranges_first(ranges, range->end, UINT64_MAX))

void residents_init(struct residents *residents)
{
    *residents = (struct residents){.by_image = TABLE_OF(struct ranges)};
    residents->by_image.frees_singly = true;
}

void residents_free(struct residents *residents)
{
    table_for_each (struct ranges, pages, &residents->by_image)
        ranges_free(pages);
    table_free(&residents->by_image);
}

static void move(struct ranges *pages, u64 start, u64 size, u64 destination)
{
    /* The kernel moves nothing onto itself. */
    if (destination < start + size && start < destination + size)
        return;
    ranges_clear(pages, destination, destination + size);
    for (const struct range *range; (range = ranges_first(pages, start, start + size));) {
        u64 from = MAX(range->start, start), to = MIN(range->end, start + size);
        struct resident resident;

        memcpy(&resident, range->value, sizeof(resident));
        ranges_clear(pages, from, to);
        ranges_set(pages, from - start + destination, to - start + destination, &resident);
    }
}

void residents_take(struct residents *residents, const struct pages_record *record)
{
    struct ranges *pages = table_put(&residents->by_image, &record->image, sizeof(u64), NULL);
    u64 end = record->start + record->size;

    pages->value_size = sizeof(struct resident);
    residents->range_count -= pages->count;
    if (record->change == PAGES_RELEASED)
        ranges_clear(pages, record->start, end);
    else if (record->change == PAGES_MOVED && end < POINTER_LIMIT)
        move(pages, record->start, record->size, record->destination);
    else if (record->change == PAGES_GROWN && residents->range_count + pages->count >= MAX_RANGES)
        residents->unkept_bytes += record->weight;
    else if (record->change == PAGES_GROWN)
        ranges_set(
            pages, record->start, end,
            &(struct resident){record->stack, record->weight / (record->size / page_size())});
    residents->range_count += pages->count;
}

void residents_forget(struct residents *residents, u64 image)
{
    u32 id = table_find(&residents->by_image, &image, sizeof(image));
    struct ranges *pages = id == TABLE_NONE ? NULL : table_value(&residents->by_image, id);

    if (!pages)
        return;
    residents->range_count -= pages->count;
    ranges_free(pages);
    table_remove(&residents->by_image, id);
}

/* With a file, only the pages that are in RAM count: the kernel also takes some away by itself. */
static void add_up(const struct ranges *pages, const struct memory_file *file,
                   struct table *by_stack)
{
    struct page_finder finder = {.file = file};

    table_free(by_stack);
    ranges_for_each (range, pages) {
        struct resident resident;
        u64 count = file ? 0 : (range->end - range->start) / page_size();

        memcpy(&resident, range->value, sizeof(resident));
        for (u64 page = range->start;
             file && (page = page_finder_next(&finder, page, range->end)) < range->end;
             page += page_size())
            count++;
        *(u64 *)table_put(by_stack, &resident.stack, sizeof(u64), NULL) +=
            count * resident.bytes_per_page;
    }
}

static void read_process(const struct ranges *pages, const struct process *process,
                         struct event *event, size_t column)
{
    struct engine *engine = event->shared->engine;
    SCOPED_TABLE struct table by_stack = TABLE_OF(u64);
    struct memory_file file;
    bool is_checked =
        !process->has_ended && memory_file_open(&file, process_live_thread((pid_t)process->pid));

    if (is_checked) {
        add_up(pages, &file, &by_stack);
        is_checked = memory_file_is_alive(&file);
        memory_file_close(&file);
    }
    if (!is_checked)
        add_up(pages, NULL, &by_stack);
    for (EACH_ID(id, &by_stack)) {
        u64 stack = *(const u64 *)table_key(&by_stack, id, NULL),
            bytes = *(u64 *)table_value(&by_stack, id);

        if (bytes)
            event_sums(event, engine_keyed_trace(engine, stack,
                                                 threads_of_process(&engine->model->threads,
                                                                    process)))[column] += bytes;
    }
}

void residents_read(const struct residents *residents, struct event *event, size_t column)
{
    for (EACH_ID(id, &residents->by_image)) {
        const struct process *process =
            processes_find(&event_model(event)->processes,
                           *(const u64 *)table_key(&residents->by_image, id, NULL));

        if (process && events_show_holdings(event->shared, process))
            read_process(table_value(&residents->by_image, id), process, event, column);
    }
}

void residents_keep_stacks(const struct residents *residents, struct sweep *sweep)
{
    table_for_each (const struct ranges, pages, &residents->by_image)
        ranges_for_each (range, pages)
            sweep_keep_key(sweep, range->value[0]);
}
