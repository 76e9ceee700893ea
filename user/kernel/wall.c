#include "kernel/wall.h"

#include "base/log.h"
#include "kernel/internal.h"

#include <errno.h>
#include <unistd.h>

static struct buffer run_iterator(const struct bpf_program *program, const char *consequence)
{
    struct bpf_link *link = bpf_program__attach_iter(program, NULL);
    int fd = link ? bpf_iter_create(bpf_link__fd(link)) : -1;
    struct buffer output = {0};
    char part[16 * sizeof(struct sleeper)];

    if (fd < 0)
        log_warning("cannot list threads: %s; %s", strerror(errno), consequence);
    /* The kernel pauses with EAGAIN when it has passed many tasks with nothing to tell. */
    for (ssize_t size; fd >= 0 && (size = read(fd, part, sizeof(part)));) {
        if (size > 0)
            buffer_add(&output, part, size);
        else if (errno != EAGAIN)
            break;
    }
    if (fd >= 0)
        close(fd);
    bpf_link__destroy(link);
    return output;
}

struct buffer kernel_find_threads(struct kernel *kernel)
{
    return run_iterator(kernel->bpf->progs.find_threads,
                        "those that never wake will be missing from wall");
}

struct buffer kernel_list_threads(struct kernel *kernel)
{
    return run_iterator(kernel->bpf->progs.list_threads, "run it with sudo");
}

bool kernel_set_sleeper_stack(struct kernel *kernel, struct sleeper *sleeper)
{
    return !kernel_query(kernel->bpf->progs.query_set_sleeper_stack, sleeper, sizeof(*sleeper)) &&
           sleeper->stack;
}

struct settings kernel_settings(const struct kernel *kernel)
{
    return kernel->bpf->rodata->settings;
}

struct probe_control kernel_probe_control(const struct kernel *kernel)
{
    return kernel->bpf->bss->probe_control;
}

bool kernel_read_probe_table(const struct kernel *kernel, enum probe_table table, const void *key,
                             void *value)
{
    const int maps[] = {MAP_FD(kernel, probe_threads), MAP_FD(kernel, shadow_stacks),
                        MAP_FD(kernel, shadow_chunks)};

    return !bpf_map_lookup_elem(maps[table], key, value);
}

void kernel_start_wall_clock(struct kernel *kernel, u64 time)
{
    kernel->bpf->bss->wall_control.start = time;
}

void kernel_let_waits_defer(struct kernel *kernel)
{
    volatile struct wall_control *control = &kernel->bpf->bss->wall_control;

    if (control->wants_to_defer && !control->can_defer && !kernel->is_stopped)
        control->can_defer =
            !kernel_attach_tracepoint(kernel, kernel->bpf->progs.on_wait_end, COST_WALL);
}

bool kernel_waits_are_deferred(const struct kernel *kernel)
{
    return kernel->bpf->bss->wall_control.can_defer;
}

volatile struct slice_control *kernel_slice_control(struct kernel *kernel, enum slice_kind kind)
{
    return &kernel->bpf->bss->slice_controls[kind];
}
