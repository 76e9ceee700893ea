#include "kernel/wall.h"

#include "base/clock.h"
#include "base/log.h"
#include "kernel/internal.h"

#include <errno.h>
#include <sys/uio.h>
#include <unistd.h>

/* A copy serves its first pages. The rest is there for reads that run on past those. */
#define SERVED_PAGES 2
#define COPIED_PAGES 4
#define MAX_COPIES 2048
#define MAX_ROUNDS 4096
#define USUAL_ROUNDS 32
#define NEIGHBOURHOOD (32ULL * TARGET_PAGE_SIZE)

/* These walks run in the tracer, with interrupts on, and each of their reads costs a look-up. */
#define SLEEPER_PATIENCE 16

int kernel_load_sleeper_reader(struct kernel *kernel)
{
    int error = kernel_open_copy(kernel, ALL_WALKERS, &kernel->sleeper_reader);
    struct tracer_bpf *reader = kernel->sleeper_reader;

    if (error)
        return error;
    reader->rodata->settings.reads_sleepers = true;
    reader->rodata->settings.features.statistics = false;
    reader->rodata->settings.max_walk_ns *= SLEEPER_PATIENCE;
    bpf_program__set_autoload(reader->progs.find_threads, true);
    return tracer_bpf__load(reader);
}

struct copies {
    ARRAY(void *) memory;
    ARRAY(struct page_key) keys;
};

static void copy_page(struct kernel *kernel, struct copies *copies,
                      const struct wanted_page *wanted)
{
    struct page_copy copy;

    if (!bpf_map_lookup_elem(MAP_FD(kernel, page_copies), &wanted->key, &copy))
        return;

    /* One more byte ends a text that would run past the last page. */
    u8 *bytes = alloc_zeroed(COPIED_PAGES * TARGET_PAGE_SIZE + 1);
    struct iovec local = {bytes, (size_t)COPIED_PAGES * TARGET_PAGE_SIZE},
                 remote = {(void *)wanted->key.address, local.iov_len};
    ssize_t size = process_vm_readv((pid_t)wanted->tid, &local, 1, &remote, 1, 0);

    array_push(&copies->memory, bytes);
    for (ssize_t at = 0; at < (ssize_t)SERVED_PAGES * TARGET_PAGE_SIZE && (!at || at < size);
         at += TARGET_PAGE_SIZE) {
        struct page_key key = {wanted->key.pid, wanted->key.address + at};

        copy = (struct page_copy){(u64)bytes + at, MAX(size - at, 0)};
        kernel_map_update(MAP_FD(kernel, page_copies), &key, &copy);
        array_push(&copies->keys, key);
    }
}

/* A long list takes a round for each of its pages, and those lie near each other. */
static void copy_neighbours(struct kernel *kernel, struct copies *copies, struct wanted_page wanted)
{
    u64 start = wanted.key.address & -NEIGHBOURHOOD;

    for (wanted.key.address = start; wanted.key.address < start + NEIGHBOURHOOD;
         wanted.key.address += TARGET_PAGE_SIZE)
        copy_page(kernel, copies, &wanted);
}

static void drop_copies(struct kernel *kernel, struct copies *copies)
{
    array_for_each (key, &copies->keys)
        bpf_map_delete_elem(MAP_FD(kernel, page_copies), key);
    array_for_each (bytes, &copies->memory)
        free(*bytes);
    array_free(&copies->keys);
    array_free(&copies->memory);
}

static bool run_once(struct bpf_link *link)
{
    int fd = bpf_iter_create(bpf_link__fd(link));
    char nothing[8];

    if (fd < 0)
        return false;
    while (read(fd, nothing, sizeof(nothing)) < 0 && errno == EAGAIN)
        ;
    close(fd);
    return true;
}

void kernel_find_threads(struct kernel *kernel, void (*between)(void *context), void *context)
{
    struct bpf_link *link =
        bpf_program__attach_iter(kernel->sleeper_reader->progs.find_threads, NULL);
    struct wanted_pages *wanted = alloc_zeroed(sizeof(*wanted));
    struct copies copies = {0};
    u32 zero = 0;

    kernel->bpf->bss->wall_control.search_start = now_ns();
    if (!link)
        log_warning("cannot list threads: %s; those that never wake will be missing from wall",
                    strerror(errno));
    for (int round = 0; link && round < MAX_ROUNDS && (!round || wanted->count); round++) {
        wanted->count = wanted->is_shared = 0;
        if (kernel_map_update(MAP_FD(kernel, wanted_pages), &zero, wanted) || !run_once(link) ||
            bpf_map_lookup_elem(MAP_FD(kernel, wanted_pages), &zero, wanted))
            break;
        if (copies.memory.count >= MAX_COPIES)
            drop_copies(kernel, &copies);
        for (u64 i = 0; i < MIN(wanted->count, MAX_WANTED_PAGES); i++)
            copy_page(kernel, &copies, &wanted->pages[i]);
        if (round >= USUAL_ROUNDS && wanted->is_shared)
            copy_neighbours(kernel, &copies, wanted->pages[(wanted->count - 1) % MAX_WANTED_PAGES]);
        between(context);
    }
    drop_copies(kernel, &copies);
    bpf_link__destroy(link);
    free(wanted);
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
