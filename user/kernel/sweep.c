#include "kernel/sweep.h"

#include "kernel/internal.h"

#include <errno.h>

#define BATCH 256

static void clear_array(const struct bpf_map *map)
{
    u32 count = bpf_map__max_entries(map), *keys = alloc_zeroed(count * sizeof(*keys));
    void *zeros = alloc_zeroed((size_t)count * bpf_map__value_size(map));

    for (u32 key = 0; key < count; key++)
        keys[key] = key;
    bpf_map_update_batch(bpf_map__fd(map), keys, zeros, &count, NULL);
    free(keys);
    free(zeros);
}

void kernel_forget_sent_keys(struct kernel *kernel)
{
    const struct tracer_bpf *bpf = kernel->bpf;
    u32 count = MAX(bpf_map__max_entries(bpf->maps.tick_captures),
                    bpf_map__max_entries(bpf->maps.pooled_captures));

    clear_array(bpf->maps.known_functions);
    for (u32 index = 0; index < count; index++)
        kernel_query(bpf->progs.query_forget_recent_functions, &(u32){index}, sizeof(u32));
}

static void each_word(const struct bpf_map *map, kernel_word_fn *visit, void *context)
{
    size_t words_each = bpf_map__value_size(map) / sizeof(u64);
    void *keys = alloc_zeroed((size_t)BATCH * bpf_map__key_size(map));
    u64 *words = alloc_zeroed((size_t)BATCH * bpf_map__value_size(map)), cursor;
    int error = 0;

    for (void *from = NULL; !error; from = &cursor) {
        u32 count = BATCH;

        error = bpf_map_lookup_batch(bpf_map__fd(map), from, &cursor, keys, words, &count, NULL);
        for (size_t i = 0; (!error || error == -ENOENT) && i < count * words_each; i++)
            if (words[i])
                visit(context, words[i]);
    }
    free(keys);
    free(words);
}

void kernel_each_held_word(const struct kernel *kernel, kernel_word_fn *visit, void *context)
{
    const struct tracer_bpf *bpf = kernel->bpf;
    const struct bpf_map *holders[] = {bpf->maps.threads,       bpf->maps.wall_threads,
                                       bpf->maps.probe_threads, bpf->maps.shadow_chunks,
                                       bpf->maps.call_paths,    bpf->maps.contexts};

    for (size_t i = 0; i < COUNT_OF(holders); i++)
        each_word(holders[i], visit, context);
}

void kernel_each_open_call_word(const struct kernel *kernel, kernel_word_fn *visit, void *context)
{
    each_word(kernel->bpf->maps.shadow_chunks, visit, context);
}

bool kernel_bank_is_active(const struct kernel *kernel, u64 key)
{
    return (key ^ key_without_bank(key)) == kernel->bpf->bss->active_bank;
}

void kernel_switch_banks(struct kernel *kernel)
{
    kernel->bpf->bss->active_bank ^= 1;
}

bool kernel_call_path(const struct kernel *kernel, u64 key, struct call_path *path)
{
    return !bpf_map_lookup_elem(MAP_FD(kernel, call_paths), &key, path);
}

void kernel_forget_tally(struct kernel *kernel, u64 key)
{
    bpf_map_delete_elem(MAP_FD(kernel, tallies), &key);
}

void kernel_forget_call_path(struct kernel *kernel, u64 key)
{
    bpf_map_delete_elem(MAP_FD(kernel, call_paths), &key);
}

void kernel_forget_call_times(struct kernel *kernel, u64 function)
{
    bpf_map_delete_elem(MAP_FD(kernel, call_times), &function);
}
