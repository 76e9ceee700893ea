/* From words of the target's memory to references. */
#include "runtime/cpython/walk.h"

#include "arch.h"
#include "target/memory_file.h"

#define WORDS_PER_READ 192 /* a multiple of each stride */

void python_reach(struct python_walk *walk, u64 address, u32 path, u32 name)
{
    if (address % WORD == 0 && address < POINTER_LIMIT)
        graph_reach(walk->graph, (struct reference){address, HINT_NONE, path}, name);
}

static bool may_be_object(const struct python_walk *walk, u64 word)
{
    const struct memory_file *file = walk->heap.memory->file;
    const struct area *area = file && word >= SMALLEST_PAGE_SIZE && word < POINTER_LIMIT
                                  ? memory_file_area(file, word)
                                  : NULL;

    return word % WORD == 0 && (!file || (area && (area->flags & AREA_WRITE)));
}

void python_reach_if_mapped(struct python_walk *walk, u64 word, u32 path, u32 name)
{
    if (may_be_object(walk, word))
        python_reach(walk, word, path, name);
}

void python_each_group(struct python_walk *walk, u64 start, u64 count, size_t stride,
                       python_words_fn *take, void *context)
{
    u64 words[WORDS_PER_READ];

    for (u64 done = 0, part; done < MIN(count, MAX_ITEMS) && graph_goes_on(walk->graph);
         done += part) {
        part = MIN(count - done, WORDS_PER_READ / stride);
        if (!memory_read(walk->heap.memory, start + done * stride * WORD, words,
                         part * stride * WORD))
            return;
        for (u64 i = 0; i < part; i++)
            take(walk, words + i * stride, done + i, context);
    }
}

static void take_item(struct python_walk *walk, const u64 *words, u64 index, void *path)
{
    (void)index;
    python_reach(walk, *words, *(u32 *)path, NO_NAME);
}

static void take_any_word(struct python_walk *walk, const u64 *words, u64 index, void *path)
{
    (void)index;
    if (may_be_object(walk, *words))
        graph_reach_weakly(walk->graph, (struct reference){*words, HINT_NONE, *(u32 *)path},
                           NO_NAME);
}

void python_scan(struct python_walk *walk, u64 start, u64 size, u32 path)
{
    python_each_group(walk, start, size / WORD, 1, take_any_word, &path);
}

void python_reach_items(struct python_walk *walk, u64 start, u64 count, size_t stride, u32 path)
{
    python_each_group(walk, start, count, stride, take_item, &path);
}
