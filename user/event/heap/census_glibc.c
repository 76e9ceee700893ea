/* glibc's heaps are rows of chunks. Each starts with its size, and says whether the one before it
 * is in use. A large block is a mapping of its own. The few that wait in a thread's cache count as
 * in use. */
#include "event/heap/census.h"

#include "arch.h"
#include "target/memory_file.h"

#define ALIGNMENT 16
#define SMALLEST_CHUNK 32
#define PREVIOUS_IS_IN_USE 1
#define IS_MAPPED 2
#define FLAGS 7ULL

/* The heaps of threads start at multiples of this, with a header. */
#define HEAP_SIZE (64ULL << 20)
#define HEAP_HEADER_SIZE 32

/* A size that is read while the heap changes may be anything. A large one, and the first after a
 * mistake, must lead on to this many more chunks. */
#define UNCHECKED_SIZE 1024
#define CHECKED_CHUNKS 4

/* A census fails if it could not read more than one part in this many of the bytes. */
#define UNREAD_SHARE 8

struct chunk {
    u64 previous_size; /* if that one is free */
    u64 size;
};

struct heap_header {
    u64 arena, previous, size, accessible_size;
};

/* 0 if no chunk can be there. The last one, which is free, may have grown past the end. */
static u64 size_at(const struct memory *memory, u64 address, u64 end)
{
    u64 word = memory_word(memory, address + sizeof(u64)), size = word & ~FLAGS;

    if (size < SMALLEST_CHUNK || size % ALIGNMENT || (word & IS_MAPPED))
        return 0;
    return size <= end - address || (size < HEAP_SIZE && (address + size) % SMALLEST_PAGE_SIZE == 0)
               ? size
               : 0;
}

static bool leads_on(const struct memory *memory, u64 address, u64 end)
{
    for (int i = 0; i < CHECKED_CHUNKS; i++) {
        u64 size = size_at(memory, address, end);
        struct chunk next;

        if (!size || address + size >= end)
            return size;
        address += size;
        if (!memory_read(memory, address, &next, sizeof(next)) ||
            (!(next.size & PREVIOUS_IS_IN_USE) && next.previous_size != size))
            return false;
    }
    return true;
}

static void read_heap(struct census *census, u64 address, u64 end)
{
    const struct memory *memory = census->memory;
    bool is_sure = false;

    while (address + SMALLEST_CHUNK <= end && !*census->is_cancelled) {
        u64 size = size_at(memory, address, end);

        is_sure = size && ((is_sure && size <= UNCHECKED_SIZE) || leads_on(memory, address, end));
        if (!is_sure) {
            census->unread_bytes += ALIGNMENT;
            address += ALIGNMENT;
            continue;
        }
        if (address + size < end &&
            (memory_word(memory, address + size + sizeof(u64)) & PREVIOUS_IS_IN_USE))
            census_add(census, address + sizeof(struct chunk), size);
        address += size;
    }
}

/* These two return the size of the heap or chunk that starts at the page, or 0 if none does. */
static u64 read_thread_heap(struct census *census, u64 page)
{
    struct heap_header header;

    if (page % HEAP_SIZE || !memory_read(census->memory, page, &header, sizeof(header)) ||
        !header.arena || header.arena % HEAP_SIZE > 2 * HEAP_HEADER_SIZE ||
        header.previous % HEAP_SIZE || header.size % SMALLEST_PAGE_SIZE ||
        header.size > header.accessible_size || header.accessible_size > HEAP_SIZE)
        return 0;
    read_heap(census, page + HEAP_HEADER_SIZE, page + header.size);
    return header.accessible_size;
}

static u64 read_mapped_chunk(struct census *census, u64 page, u64 end)
{
    struct memory live = memory_live(census->memory);
    struct chunk chunk;

    if (!memory_read(&live, page, &chunk, sizeof(chunk)) || chunk.previous_size ||
        chunk.size % SMALLEST_PAGE_SIZE != IS_MAPPED || chunk.size == IS_MAPPED ||
        chunk.size - IS_MAPPED > end - page)
        return 0;
    census_add(census, page + sizeof(chunk), chunk.size - IS_MAPPED);
    return chunk.size - IS_MAPPED;
}

/* The kernel lists a mapping in parts where those differ, as by madvise(). */
static const struct area *last_of_run(const struct areas *areas, const struct area *area)
{
    while (area + 1 < areas->all.items + areas->all.count && area[1].start == area->end &&
           area_may_be_heap(&area[1]) &&
           (strcmp(area->name, "[heap]") == 0) == (strcmp(area[1].name, "[heap]") == 0))
        area++;
    return area;
}

bool census_read_glibc(struct census *census)
{
    const struct memory_file *file = census->memory->file;
    struct page_finder finder = {.file = file};

    array_for_each (area, &file->areas.all) {
        if (!area_may_be_heap(area))
            continue;

        u64 page = area->start;

        area += last_of_run(&file->areas, area) - area;
        if (strcmp(area->name, "[heap]") == 0)
            read_heap(census, page, area->end);
        else
            while (!*census->is_cancelled &&
                   (page = page_finder_next(&finder, page, area->end)) < area->end)
                page += read_thread_heap(census, page) ?: read_mapped_chunk(census, page, area->end) ?: SMALLEST_PAGE_SIZE;
    }
    return census->unread_bytes <= census->bytes / UNREAD_SHARE + HEAP_SIZE / 64;
}
