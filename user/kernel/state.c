/* The maps that describe the target's processes and threads. */
#include "kernel/internal.h"

#include "base/buffer.h"
#include "target/memory_use.h"
#include "target/process.h"

#include <errno.h>
#include <sched.h>

#define ASSIGNED_IMAGE (1ULL << 63)
#define MAX_UPDATE_ATTEMPTS 100
#define LISTING_BATCH 128

/* A hash map takes entries from a small pool, which the kernel refills a moment later. */
int kernel_map_update(int map, const void *key, const void *value)
{
    int error;

    for (int attempt = 0; attempt < MAX_UPDATE_ATTEMPTS; attempt++) {
        error = bpf_map_update_elem(map, key, value, BPF_ANY);
        if (error != -ENOMEM && error != -EBUSY)
            break;
        sched_yield();
    }
    return error;
}

void kernel_set_membership(struct kernel *kernel, const struct membership *membership)
{
    kernel->bpf->bss->membership = *membership;
}

u64 kernel_track_process(struct kernel *kernel, u32 pid, u64 flags)
{
    struct process_state state = {.image = ASSIGNED_IMAGE | ++kernel->last_image, .flags = flags};
    struct memory_use use;
    bool is_read =
        kernel->options.features.rss && memory_use_read(process_live_thread((pid_t)pid), &use);

    /* Or the size of the first change would not be known, and it may be a huge page. */
    for (int kind = 0; is_read && kind < PAGE_KIND_COUNT; kind++)
        state.resident_pages[kind] = use.resident_by_kind[kind] / TARGET_PAGE_SIZE + 1;

    return kernel_map_update(MAP_FD(kernel, processes), &pid, &state) ? 0 : state.image;
}

struct process_state kernel_process(const struct kernel *kernel, u32 pid)
{
    struct process_state state = {0};

    bpf_map_lookup_elem(MAP_FD(kernel, processes), &pid, &state);
    return state;
}

void kernel_forget_process(struct kernel *kernel, u32 pid)
{
    bpf_map_delete_elem(MAP_FD(kernel, processes), &pid);
}

int kernel_set_runtime(struct kernel *kernel, u64 image, enum runtime_id runtime,
                       const struct runtime_config *config)
{
    struct runtime_key key = {.image = image, .runtime = runtime};
    int error = kernel_add_walker(kernel, runtime);

    if (error)
        return error;
    kernel->bpf->bss->attached_runtimes |= 1ULL << runtime;
    return kernel_map_update(MAP_FD(kernel, runtime_configs), &key, config);
}

void kernel_forget_runtime(struct kernel *kernel, u64 image, enum runtime_id runtime)
{
    bpf_map_delete_elem(MAP_FD(kernel, runtime_configs), &(struct runtime_key){image, runtime});
}

void kernel_forget_runtimes(struct kernel *kernel, u64 image)
{
    for (int runtime = 0; runtime < RUNTIME_COUNT; runtime++)
        kernel_forget_runtime(kernel, image, runtime);
}

struct listing {
    struct buffer keys;
    size_t count;
};

/* Bucket by bucket. To ask for the next key starts over whenever the last one has gone. */
static struct listing list_keys(const struct bpf_map *map)
{
    size_t key_size = bpf_map__key_size(map);
    void *keys = alloc_zeroed(LISTING_BATCH * key_size);
    void *values = alloc_zeroed(LISTING_BATCH * (size_t)bpf_map__value_size(map));
    struct listing listing = {0};
    u32 bucket = 0;

    for (int error = 0; !error;) {
        u32 count = LISTING_BATCH;

        error =
            bpf_map_lookup_batch(bpf_map__fd(map), &bucket, &bucket, keys, values, &count, NULL);
        count = error && error != -ENOENT ? 0 : count;
        buffer_add(&listing.keys, keys, count * key_size);
        listing.count += count;
    }
    free(keys);
    free(values);
    return listing;
}

void kernel_each_thread(struct kernel *kernel, kernel_thread_fn *visit, void *context)
{
    int map = MAP_FD(kernel, threads);
    struct listing listing = list_keys(kernel->bpf->maps.threads);
    const struct thread_key *keys = (const void *)listing.keys.data;
    struct thread_state state;

    for (size_t i = 0; i < listing.count; i++)
        if (!bpf_map_lookup_elem(map, &keys[i], &state) && visit(context, &keys[i], &state))
            bpf_map_delete_elem(map, &keys[i]);
    buffer_free(&listing.keys);
}

void kernel_each_entry(const struct bpf_map *map, kernel_entry_fn *visit, void *context)
{
    struct listing listing = list_keys(map);
    const u64 *keys = (const void *)listing.keys.data;
    void *value = alloc_zeroed(bpf_map__value_size(map));

    for (size_t i = 0; i < listing.count; i++)
        if (!bpf_map_lookup_elem(bpf_map__fd(map), &keys[i], value))
            visit(context, keys[i], value);
    free(value);
    buffer_free(&listing.keys);
}

void kernel_each_tally(const struct kernel *kernel, kernel_entry_fn *visit, void *context)
{
    kernel_each_entry(kernel->bpf->maps.tallies, visit, context);
}

void kernel_forget_blocks(struct kernel *kernel, bool (*has_ended)(void *context, u64 image),
                          void *context)
{
    struct listing listing = list_keys(kernel->bpf->maps.blocks);
    const struct block_key *keys = (const void *)listing.keys.data;

    for (size_t i = 0; i < listing.count; i++)
        if (has_ended(context, keys[i].image))
            bpf_map_delete_elem(MAP_FD(kernel, blocks), &keys[i]);
    buffer_free(&listing.keys);
}

void kernel_sum_over_cpus(const struct kernel *kernel, int map, void *sum, size_t size)
{
    size_t word_count = size / sizeof(u64);
    u64 *words = alloc_zeroed(kernel->cpu_count * size);
    u32 zero = 0;

    bpf_map_lookup_elem(map, &zero, words);
    for (size_t i = word_count; i < kernel->cpu_count * word_count; i++)
        words[i % word_count] += words[i];
    memcpy(sum, words, size);
    free(words);
}

struct counters kernel_counters(const struct kernel *kernel)
{
    struct counters sum;

    kernel_sum_over_cpus(kernel, MAP_FD(kernel, counters), &sum, sizeof(sum));
    return sum;
}
