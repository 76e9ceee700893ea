/* Each uprobe is a perf event for one process. One for the whole machine would slow every program
 * that maps the file. */
#include "kernel/internal.h"

#include "target/process.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

struct uprobe_links {
    u32 tid;
    ARRAY(struct bpf_link *) all;
};

int kernel_add_action(struct kernel *kernel, const struct probe_action *action)
{
    u32 id = kernel->action_count;
    int error = kernel_map_update(MAP_FD(kernel, probe_actions), &id, action);

    return error ? error : (int)kernel->action_count++;
}

int kernel_attach_uprobes(struct kernel *kernel, pid_t tid, const void *image,
                          const struct uprobe *uprobes, size_t count, struct uprobe_links **links)
{
    struct mapping mapping;
    char path[96];
    u8 present = 1;

    /* The path leads to the very file that was read, even if it is deleted or in a container. */
    *links = NULL;
    if (!process_own_mapping((u64)image, &mapping))
        return -ENOENT;
    snprintf(path, sizeof(path), "/proc/self/map_files/%lx-%lx", mapping.start, mapping.end);
    *links = alloc_zeroed(sizeof(**links));
    (*links)->tid = tid;
    kernel_map_update(MAP_FD(kernel, probed_threads), &(*links)->tid, &present);
    for (const struct uprobe *uprobe = uprobes; uprobe < uprobes + count; uprobe++) {
        LIBBPF_OPTS(bpf_uprobe_opts, options, .ref_ctr_offset = uprobe->semaphore_offset,
                    .bpf_cookie = uprobe->site.cookie);
        struct bpf_link *link = bpf_program__attach_uprobe_opts(kernel->bpf->progs.on_probe, tid,
                                                                path, uprobe->offset, &options);
        int error = -errno;

        if (!link) {
            kernel_detach_uprobes(kernel, *links);
            *links = NULL;
            return error;
        }
        array_push(&(*links)->all, link);
    }
    return 0;
}

static void *destroy_links(void *context)
{
    struct detacher *detacher = context;

    for (struct bpf_link *link; read(detacher->pipe[0], &link, sizeof(void *)) == sizeof(void *);) {
        bpf_link__destroy(link);
        __atomic_fetch_sub(&detacher->backlog, 1, __ATOMIC_RELAXED);
    }
    return NULL;
}

static bool start_detacher(struct detacher *detacher)
{
    if (detacher->thread_count || pipe2(detacher->pipe, O_CLOEXEC))
        return detacher->thread_count;
    while (
        detacher->thread_count < COUNT_OF(detacher->threads) &&
        !pthread_create(&detacher->threads[detacher->thread_count], NULL, destroy_links, detacher))
        detacher->thread_count++;
    return detacher->thread_count;
}

void kernel_detach_uprobes(struct kernel *kernel, struct uprobe_links *links)
{
    struct detacher *detacher = &kernel->detacher;

    if (!links)
        return;
    bpf_map_delete_elem(MAP_FD(kernel, probed_threads), &links->tid);
    while (links->all.count) {
        struct bpf_link *link = links->all.items[--links->all.count];

        if (start_detacher(detacher) && write(detacher->pipe[1], &link, sizeof(void *)) > 0)
            __atomic_fetch_add(&detacher->backlog, 1, __ATOMIC_RELAXED);
        else
            bpf_link__destroy(link);
    }
    array_free(&links->all);
    free(links);
}

size_t kernel_detach_backlog(const struct kernel *kernel)
{
    s64 backlog = __atomic_load_n(&kernel->detacher.backlog, __ATOMIC_RELAXED);

    return MAX(backlog, 0);
}

void kernel_await_detacher(struct detacher *detacher)
{
    if (!detacher->thread_count)
        return;
    close(detacher->pipe[1]);
    while (detacher->thread_count)
        pthread_join(detacher->threads[--detacher->thread_count], NULL);
    close(detacher->pipe[0]);
}

void kernel_set_trap_costs(struct kernel *kernel, u64 emulated_ns, u64 stepped_ns)
{
    kernel->bpf->bss->probe_control.trap_ns[0] = emulated_ns;
    kernel->bpf->bss->probe_control.trap_ns[1] = stepped_ns;
}

void kernel_enable_probes(struct kernel *kernel, bool enabled)
{
    kernel->bpf->bss->probe_control.is_enabled = enabled;
}

struct probe_counters kernel_probe_counters(const struct kernel *kernel)
{
    struct probe_counters sum;

    kernel_sum_over_cpus(kernel, MAP_FD(kernel, probe_counters), &sum, sizeof(sum));
    return sum;
}

static void close_stack(void *program, u64 key, const void *value)
{
    (void)value;
    kernel_query(program, &(struct stack_query){key}, sizeof(struct stack_query));
}

void kernel_close_shadow_stacks(struct kernel *kernel)
{
    kernel_each_entry(kernel->bpf->maps.shadow_stacks, close_stack,
                      kernel->bpf->progs.query_close_stack);
}

void kernel_each_call_path(const struct kernel *kernel, kernel_entry_fn *visit, void *context)
{
    kernel_each_entry(kernel->bpf->maps.call_paths, visit, context);
}

void kernel_each_call_times(const struct kernel *kernel, kernel_entry_fn *visit, void *context)
{
    kernel_each_entry(kernel->bpf->maps.call_times, visit, context);
}
