#include "target/memory.h"

#include "arch.h"
#include "base/array.h"
#include "base/reader.h"
#include "target/memory_file.h"

#include <sys/uio.h>

#define CACHED_PAGES 2048

struct page_cache {
    u64 numbers[CACHED_PAGES]; /* plus one */
    u8 *pages[CACHED_PAGES];
};

/* `available` is set to how many bytes the piece has from there on. */
static const void *find_in_pieces(const struct memory *memory, u64 address, size_t size,
                                  size_t *available)
{
    struct reader pieces = reader_over(memory->pieces, memory->pieces_size);

    while (reader_left(&pieces)) {
        u64 skipped = address - reader_unsigned(&pieces, 8);
        u64 piece_size = reader_unsigned(&pieces, 8);
        const u8 *bytes = reader_take(&pieces, piece_size);

        reader_take(&pieces, -piece_size % 8);
        if (bytes && skipped <= piece_size && size <= piece_size - skipped) {
            *available = piece_size - skipped;
            return bytes + skipped;
        }
    }
    return NULL;
}

struct memory memory_cached(const struct memory *memory)
{
    struct memory cached = *memory;

    cached.cache = alloc_zeroed(sizeof(struct page_cache));
    return cached;
}

void page_cache_free(struct page_cache *cache)
{
    for (size_t i = 0; i < CACHED_PAGES; i++)
        free(cache->pages[i]);
    free(cache);
}

void page_cache_forget(struct page_cache *cache)
{
    memset(cache->numbers, 0, sizeof(cache->numbers));
}

static bool read_live(const struct memory *memory, u64 address, void *to, size_t size)
{
    struct iovec local = {to, size}, remote = {(void *)address, size};

    if (memory->file)
        return memory_file_read(memory->file, address, to, size);
    return memory->tid && process_vm_readv(memory->tid, &local, 1, &remote, 1, 0) == (ssize_t)size;
}

static bool read_cached(const struct memory *memory, u64 address, void *to, size_t size)
{
    u64 number = address / SMALLEST_PAGE_SIZE;
    size_t slot = hash_mix(0, number) % CACHED_PAGES;
    struct page_cache *cache = memory->cache;

    if (cache->numbers[slot] != number + 1) {
        cache->pages[slot] = cache->pages[slot] ?: alloc_resize(NULL, SMALLEST_PAGE_SIZE);
        cache->numbers[slot] =
            read_live(memory, number * SMALLEST_PAGE_SIZE, cache->pages[slot], SMALLEST_PAGE_SIZE)
                ? number + 1
                : 0;
    }
    if (cache->numbers[slot])
        memcpy(to, cache->pages[slot] + address % SMALLEST_PAGE_SIZE, size);
    return cache->numbers[slot];
}

bool memory_read(const struct memory *memory, u64 address, void *to, size_t size)
{
    size_t available;
    const void *copied =
        size && memory->pieces ? find_in_pieces(memory, address, size, &available) : NULL;

    if (copied)
        memcpy(to, copied, size);
    if (copied || !size)
        return true;
    return memory->cache && size <= SMALLEST_PAGE_SIZE - address % SMALLEST_PAGE_SIZE
               ? read_cached(memory, address, to, size)
               : read_live(memory, address, to, size);
}

u16 memory_u16(const struct memory *memory, u64 address)
{
    u16 value;

    return memory_read(memory, address, &value, sizeof(value)) ? value : 0;
}

u64 memory_word(const struct memory *memory, u64 address)
{
    u64 word;

    return memory_read(memory, address, &word, sizeof(word)) ? word : 0;
}

u32 memory_u32(const struct memory *memory, u64 address)
{
    u32 value;

    return memory_read(memory, address, &value, sizeof(value)) ? value : 0;
}

bool memory_append(const struct memory *memory, u64 address, size_t size, struct buffer *to)
{
    SCOPED void *bytes = alloc_zeroed(size + 1);
    bool is_read = memory_read(memory, address, bytes, size);

    if (is_read)
        buffer_add(to, bytes, size);
    return is_read;
}

static bool append_text_from_pieces(const struct memory *memory, u64 address, size_t limit,
                                    struct buffer *to)
{
    size_t size;
    const char *bytes = find_in_pieces(memory, address, 1, &size);

    if (!bytes || (size < limit && !memchr(bytes, 0, size)))
        return false;
    buffer_add(to, bytes, strnlen(bytes, MIN(size, limit)));
    return true;
}

bool memory_append_text(const struct memory *memory, u64 address, size_t limit, struct buffer *to)
{
    char part[256];

    if (append_text_from_pieces(memory, address, limit, to))
        return true;
    for (size_t done = 0, size; done < limit; done += size) {
        /* No part crosses into a page that may not be mapped. */
        size = MIN(sizeof(part) - (address + done) % sizeof(part), limit - done);
        if (!memory_read(memory, address + done, part, size))
            return false;
        buffer_add(to, part, strnlen(part, size));
        if (memchr(part, 0, size))
            break;
    }
    return true;
}
