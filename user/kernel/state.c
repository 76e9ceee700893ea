/* The maps that describe the target's processes and threads. */
#include "kernel/internal.h"

#include "base/page.h"
#include "target/memory_use.h"
#include "target/process.h"

#include <errno.h>
#include <sched.h>

#define ASSIGNED_IMAGE (1ULL << 63)
#define MAX_UPDATE_ATTEMPTS 100
#define BATCH 256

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

int kernel_add_member_id(struct kernel *kernel, u64 cgroup_or_namespace)
{
    return kernel_map_update(MAP_FD(kernel, member_ids), &cgroup_or_namespace, &(u8){1});
}

int kernel_add_member_name(struct kernel *kernel, const char *name)
{
    struct member_name key = {0};

    memcpy(key.text, name, strnlen(name, MEMBER_NAME_SIZE));
    return kernel_map_update(MAP_FD(kernel, member_names), &key, &(u8){1});
}

u64 kernel_track_process(struct kernel *kernel, u32 pid, u64 flags)
{
    struct process_state state = {.image = ASSIGNED_IMAGE | ++kernel->last_image, .flags = flags};
    struct memory_use use;
    bool is_read =
        kernel->options.features.rss && memory_use_read(process_live_thread((pid_t)pid), &use);

    /* Without the counts at the start, BPF could not tell the size of the first change, which may
     * be a huge page. */
    for (int kind = 0; is_read && kind < PAGE_KIND_COUNT; kind++)
        state.resident_pages[kind] = use.resident_by_kind[kind] / page_size() + 1;

    return kernel_map_update(MAP_FD(kernel, processes), &pid, &state) ? 0 : state.image;
}

struct process_state kernel_process(const struct kernel *kernel, u32 pid)
{
    struct process_state state = {0};

    bpf_map_lookup_elem(MAP_FD(kernel, processes), &pid, &state);
    return state;
}

int kernel_set_runtime(struct kernel *kernel, u64 image, enum runtime_id runtime,
                       const struct runtime_config *config)
{
    struct runtime_key key = {.image = image, .runtime = runtime};
    int error =
        kernel_add_tick_parts(kernel, WALKER_BIT(runtime) | (config->has_tasks ? TASKS_BIT : 0) |
                                          (config->never_compiles ? 0 : STEP_BIT(runtime)));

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

/* Reads in batches, because asking for the next key starts over whenever the last one has been
 * removed. */
void kernel_visit_map(const struct bpf_map *map, kernel_visit_fn *visit, void *context)
{
    size_t key_size = bpf_map__key_size(map), value_size = bpf_map__value_size(map);
    SCOPED u8 *keys = alloc_zeroed(BATCH * key_size), *values = alloc_zeroed(BATCH * value_size);
    u32 bucket = 0;

    for (int error = 0; !error;) {
        u32 count = BATCH;

        error =
            bpf_map_lookup_batch(bpf_map__fd(map), &bucket, &bucket, keys, values, &count, NULL);
        for (size_t i = 0; (!error || error == -ENOENT) && i < count; i++)
            if (visit(context, keys + i * key_size, values + i * value_size))
                bpf_map_delete_elem(bpf_map__fd(map), keys + i * key_size);
    }
}

void kernel_each_entry(const struct kernel *kernel, const char *map, kernel_visit_fn *visit,
                       void *context)
{
    kernel_visit_map(bpf_object__find_map_by_name(kernel->bpf->obj, map), visit, context);
}

bool kernel_find_entry(const struct kernel *kernel, const char *map, const void *key, void *value)
{
    return !bpf_map_lookup_elem(bpf_object__find_map_fd_by_name(kernel->bpf->obj, map), key, value);
}

void kernel_remove_entry(struct kernel *kernel, const char *map, const void *key)
{
    bpf_map_delete_elem(bpf_object__find_map_fd_by_name(kernel->bpf->obj, map), key);
}

void kernel_sum_over_cpus(const struct kernel *kernel, int map, void *sum, size_t size)
{
    size_t word_count = size / sizeof(u64);
    SCOPED u64 *words = alloc_zeroed(kernel->cpu_count * size);
    u32 zero = 0;

    bpf_map_lookup_elem(map, &zero, words);
    for (size_t i = word_count; i < kernel->cpu_count * word_count; i++)
        words[i % word_count] += words[i];
    memcpy(sum, words, size);
}

struct counters kernel_counters(const struct kernel *kernel)
{
    struct counters sum;

    kernel_sum_over_cpus(kernel, MAP_FD(kernel, counters), &sum, sizeof(sum));
    return sum;
}
