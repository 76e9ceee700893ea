/* Uprobes are attached for one process. For the whole machine they would slow every program that
 * maps the file. */
#include "kernel/internal.h"

#include "target/mappings.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

/* One of the two is set. */
struct link {
    struct bpf_link *of_one;
    int of_many;
    u32 uprobe_count;
    bool is_hot;
};

struct uprobe_links {
    u32 tid;
    char path[96];
    const struct uprobe *uprobes;
    size_t count;
    ARRAY(struct link) all;
};

int kernel_add_action(struct kernel *kernel, const struct probe_action *action)
{
    u32 id = kernel->action_count;
    int error = kernel_map_update(MAP_FD(kernel, probe_actions), &id, action);

    return error ? error : (int)kernel->action_count++;
}

/* Returns a descriptor or a negative errno. The kernel takes the id of a main thread only. */
static int link_many(struct kernel *kernel, const struct uprobe_links *links, bool with_actions)
{
    size_t count = links->count;
    SCOPED u64 *offsets = alloc_zeroed(3 * count * sizeof(u64));
    u64 *semaphores = offsets + count, *cookies = semaphores + count;
    struct {
        u32 program, target, attach_type, flags;
        const void *path, *offsets, *semaphores, *cookies;
        u32 count, uprobe_flags, pid, unused;
    } request = {.program = bpf_program__fd(kernel->bpf->progs.on_linked_probe),
                 .attach_type = ATTACH_MANY_UPROBES,
                 .path = links->path,
                 .offsets = offsets,
                 .semaphores = semaphores,
                 .cookies = cookies,
                 .count = count,
                 .pid = links->tid};

    for (size_t i = 0; i < count; i++) {
        offsets[i] = links->uprobes[i].offset;
        semaphores[i] = links->uprobes[i].semaphore_offset;
        cookies[i] = with_actions ? links->uprobes[i].site.cookie : 0;
    }

    int fd = (int)syscall(SYS_bpf, BPF_LINK_CREATE, &request, sizeof(request));

    return fd < 0 ? -errno : fd;
}

static int link_each(struct kernel *kernel, struct uprobe_links *links)
{
    for (const struct uprobe *uprobe = links->uprobes; uprobe < links->uprobes + links->count;
         uprobe++) {
        LIBBPF_OPTS(bpf_uprobe_opts, options, .ref_ctr_offset = uprobe->semaphore_offset,
                    .bpf_cookie = uprobe->site.cookie);
        struct bpf_link *link = bpf_program__attach_uprobe_opts(
            kernel->bpf->progs.on_probe, (pid_t)links->tid, links->path, uprobe->offset, &options);

        if (!link)
            return -errno;
        array_push(&links->all, {.of_one = link, .uprobe_count = 1, uprobe->is_hot});
    }
    return 0;
}

int kernel_attach_uprobes(struct kernel *kernel, pid_t tid, const void *image,
                          const struct uprobe *uprobes, size_t count, struct uprobe_links **result)
{
    struct mapping mapping;
    u8 present = 1;

    *result = NULL;
    if (!process_own_mapping((u64)image, &mapping))
        return -ENOENT;

    struct uprobe_links *links = alloc_zeroed(sizeof(*links));

    *links = (struct uprobe_links){.tid = tid, .uprobes = uprobes, .count = count};
    /* The path leads to the very file that was read, even if it is deleted or in a container. */
    snprintf(links->path, sizeof(links->path), "/proc/self/map_files/%lx-%lx", mapping.start,
             mapping.end);
    kernel_map_update(MAP_FD(kernel, probed_threads), &links->tid, &present);

    int fd = bpf_program__autoload(kernel->bpf->progs.on_linked_probe)
                 ? link_many(kernel, links, true)
                 : -ENOTSUP;
    int error = fd < 0 ? link_each(kernel, links) : 0;

    if (fd >= 0)
        array_push(&links->all, {.of_many = fd, .uprobe_count = count});
    array_for_each (link, &links->all)
        __atomic_fetch_add(&kernel->detacher.live_uprobes, link->uprobe_count, __ATOMIC_RELAXED);
    if (error)
        kernel_detach_uprobes(kernel, links);
    else
        *result = links;
    return error;
}

static void destroy(struct detacher *detacher, struct link link)
{
    if (link.of_one)
        bpf_link__destroy(link.of_one);
    else
        close(link.of_many);
    __atomic_fetch_sub(&detacher->live_uprobes, link.uprobe_count, __ATOMIC_RELAXED);
}

static void *destroy_links(void *context)
{
    struct detacher *detacher = context;

    for (struct link link; read(detacher->pipe[0], &link, sizeof(link)) == sizeof(link);) {
        destroy(detacher, link);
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

static void destroy_later(struct detacher *detacher, struct link link)
{
    if (start_detacher(detacher) && write(detacher->pipe[1], &link, sizeof(link)) > 0)
        __atomic_fetch_add(&detacher->backlog, 1, __ATOMIC_RELAXED);
    else
        destroy(detacher, link);
}

void kernel_detach_uprobes(struct kernel *kernel, struct uprobe_links *links)
{
    if (!links)
        return;
    bpf_map_delete_elem(MAP_FD(kernel, probed_threads), &links->tid);
    /* Where each has a link of its own, they go one after another, and cost their traps until then.
     */
    for (int is_hot = 1; is_hot >= 0; is_hot--)
        for (size_t i = links->all.count; i--;)
            if (links->all.items[i].is_hot == is_hot)
                destroy_later(&kernel->detacher, links->all.items[i]);
    array_free(&links->all);
    free(links);
}

/* Whenever a link goes, the kernel takes its breakpoints out of each process that none wants. */
void kernel_clear_inherited_uprobes(struct kernel *kernel, const struct uprobe_links *links)
{
    int twin = links && links->all.count && !links->all.items[0].of_one
                   ? link_many(kernel, links, false)
                   : -1;

    if (twin >= 0)
        destroy_later(&kernel->detacher, (struct link){.of_many = twin});
}

size_t kernel_detach_backlog(const struct kernel *kernel)
{
    s64 backlog = __atomic_load_n(&kernel->detacher.backlog, __ATOMIC_RELAXED);

    return MAX(backlog, 0);
}

size_t kernel_live_uprobes(const struct kernel *kernel)
{
    return __atomic_load_n(&kernel->detacher.live_uprobes, __ATOMIC_RELAXED);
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

void kernel_enable_probes(struct kernel *kernel, bool enabled)
{
    kernel->bpf->bss->probe_control.is_enabled = enabled;
}

void kernel_set_probe_window(struct kernel *kernel, enum windowed_probes probes, u64 window)
{
    kernel->bpf->bss->probe_control.window = window;
    kernel->bpf->bss->probe_control.windowed_probes = probes;
}

struct probe_counters kernel_probe_counters(const struct kernel *kernel)
{
    struct probe_counters sum;

    kernel_sum_over_cpus(kernel, MAP_FD(kernel, probe_counters), &sum, sizeof(sum));
    return sum;
}

static bool close_stack(void *program, const void *key, const void *value)
{
    (void)value;
    kernel_query(program, &(struct stack_query){*(const u64 *)key}, sizeof(struct stack_query));
    return false;
}

void kernel_close_shadow_stacks(struct kernel *kernel)
{
    kernel_visit_map(kernel->bpf->maps.shadow_stacks, close_stack,
                     kernel->bpf->progs.query_close_stack);
}
