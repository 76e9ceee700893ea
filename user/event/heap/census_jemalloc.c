/* jemalloc 5.3 describes each run of pages in a record, and keeps those in blocks of its own. A run
 * is one large allocation, or a slab with a bit for each of its small ones. Those that wait in a
 * thread's cache count as in use. */
#include "event/heap/census.h"

#include "arch.h"
#include "target/memory_file.h"

#define BLOCK_ALIGNMENT (2 << 20)
#define MAX_REGIONS 512
#define CLASS_COUNT 232
#define NO_ARENA 4095

/* With other sizes of classes, or in another version, most records make no sense. */
#define ODD_SHARE 16

struct run {
    u64 arena : 12, is_slab : 1, other_flags : 4, state : 3, size_class : 8, free_count : 10;
    u64 address;
    u64 size; /* the bits below a page are something else */
    u64 links[5];
    u64 free_regions[MAX_REGIONS / 64];
};

struct block_header {
    u64 size;
    u64 next;
    struct run rest; /* of the block, which has not been handed out */
};

struct run_counts {
    u64 plain, odd;
};

/* 8, then multiples of 16 to 64, and then four for each doubling. */
static u64 size_of_class(u64 index)
{
    if (index <= 4)
        return index ? 16 * index : 8;
    return (5 + (index - 5) % 4) << (4 + (index - 5) / 4);
}

static bool add_run(struct census *census, const struct run *run)
{
    u64 size = run->size & -(u64)SMALLEST_PAGE_SIZE, region = size_of_class(run->size_class);

    if (!run->is_slab && size - region <= SMALLEST_PAGE_SIZE) {
        census_add(census, run->address, region);
        return true;
    }
    if (!run->is_slab || size % region || size / region > MAX_REGIONS ||
        run->free_count > size / region)
        return false;
    for (u64 i = 0; i < size / region; i++)
        if (!(run->free_regions[i / 64] >> i % 64 & 1))
            census_add(census, run->address + i * region, region);
    return true;
}

/* The block has other things too, among them the tree from addresses to records. */
static void read_block(struct census *census, u64 start, u64 end, struct run_counts *counts)
{
    struct page_finder finder = {.file = census->memory->file};
    struct run runs[SMALLEST_PAGE_SIZE / sizeof(struct run)];

    for (u64 page = start;
         !*census->is_cancelled && (page = page_finder_next(&finder, page, end)) < end;
         page += SMALLEST_PAGE_SIZE) {
        if (!memory_read(census->memory, page, runs, sizeof(runs)))
            continue;
        for (const struct run *run = runs; run < runs + COUNT_OF(runs); run++) {
            const struct area *area = memory_file_area(finder.file, run->address);

            if (run->state || run->arena == NO_ARENA || run->size_class >= CLASS_COUNT || !area ||
                !area_may_be_heap(area) || run->size < SMALLEST_PAGE_SIZE ||
                run->size > area->end - area->start + run->size % SMALLEST_PAGE_SIZE)
                continue;
            ++*(add_run(census, run) ? &counts->plain : &counts->odd);
        }
    }
}

bool census_read_jemalloc(struct census *census)
{
    const struct memory_file *file = census->memory->file;
    struct page_finder finder = {.file = file};
    struct run_counts counts = {0};
    struct block_header header;

    array_for_each (area, &file->areas.all) {
        for (u64 start = (area->start + BLOCK_ALIGNMENT - 1) & -(u64)BLOCK_ALIGNMENT;
             area_may_be_heap(area) && start < area->end; start += BLOCK_ALIGNMENT) {
            if (page_finder_next(&finder, start, start + 1) == start &&
                memory_read(census->memory, start, &header, sizeof(header)) && header.size &&
                header.size % BLOCK_ALIGNMENT == 0 && header.next % BLOCK_ALIGNMENT == 0 &&
                header.rest.address + header.rest.size == start + header.size)
                read_block(census, start, start + header.size, &counts);
        }
    }
    return counts.plain && counts.odd <= counts.plain / ODD_SHARE;
}
