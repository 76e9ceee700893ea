/* The maps that describe the target's processes and threads. */
#include "kernel/internal.h"

#include "target/memory_use.h"
#include "target/process.h"

#include <errno.h>
#include <sched.h>

#define ASSIGNED_IMAGE (1ULL << 63)
#define MAX_UPDATE_ATTEMPTS 100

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

void kernel_forget_runtimes(struct kernel *kernel, u64 image)
{
    for (struct runtime_key key = {.image = image}; key.runtime < RUNTIME_COUNT; key.runtime++)
        bpf_map_delete_elem(MAP_FD(kernel, runtime_configs), &key);
}

void kernel_each_thread(struct kernel *kernel, kernel_thread_fn *visit, void *context)
{
    int map = MAP_FD(kernel, threads);
    struct thread_key key, next;
    struct thread_state state;

    /* The next key is fetched first: after a key that is gone, the kernel starts over. */
    for (bool more = !bpf_map_get_next_key(map, NULL, &next); more;) {
        key = next;
        more = !bpf_map_get_next_key(map, &key, &next);
        if (!bpf_map_lookup_elem(map, &key, &state) && visit(context, &key, &state))
            bpf_map_delete_elem(map, &key);
    }
}

void kernel_each_entry(const struct bpf_map *map, kernel_entry_fn *visit, void *context)
{
    void *value = alloc_zeroed(bpf_map__value_size(map));
    int fd = bpf_map__fd(map);
    u64 key, next;

    for (bool more = !bpf_map_get_next_key(fd, NULL, &next); more;) {
        key = next;
        more = !bpf_map_get_next_key(fd, &key, &next);
        if (!bpf_map_lookup_elem(fd, &key, value))
            visit(context, key, value);
    }
    free(value);
}

void kernel_each_tally(const struct kernel *kernel, kernel_entry_fn *visit, void *context)
{
    kernel_each_entry(kernel->bpf->maps.tallies, visit, context);
}

void kernel_forget_blocks(struct kernel *kernel, bool (*has_ended)(void *context, u64 image),
                          void *context)
{
    int map = MAP_FD(kernel, blocks);
    struct block_key key, next;

    for (bool more = !bpf_map_get_next_key(map, NULL, &next); more;) {
        key = next;
        more = !bpf_map_get_next_key(map, &key, &next);
        if (has_ended(context, key.image))
            bpf_map_delete_elem(map, &key);
    }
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
