#include "stack/jit_names.h"

#include "base/page.h"
#include "base/clock.h"
#include "base/log.h"
#include "runtime/perf_map.h"
#include "target/perf_map.h"
#include "model/attachments.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#define RETRY_INTERVAL (20 * NS_PER_MS)

struct jit_process {
    const struct process *process;
    struct perf_map map;
    ARRAY(u64) keys; /* of functions, by name; 0 until one is seen */
    int fd;
    void *mapping; /* holds the inode that BPF reads; null without a map */
    u64 read_time;
    u64 first_size; /* of the map, when BPF was told of it */
    bool was_refused;
    bool is_over;
};

void jit_names_init(struct jit_names *names, struct kernel *kernel, struct functions *functions)
{
    *names = (struct jit_names){kernel, functions, .by_image = TABLE_OF(struct jit_process)};
}

static void release(struct jit_names *names, struct jit_process *jit)
{
    if (!jit->mapping)
        return;
    kernel_remove_entry(names->kernel, "perf_maps", &jit->process->image);
    munmap(jit->mapping, page_size());
    close(jit->fd);
    perf_map_free(&jit->map);
    array_free(&jit->keys);
    jit->mapping = NULL;
}

void jit_names_free(struct jit_names *names)
{
    table_for_each (struct jit_process, jit, &names->by_image)
        release(names, jit);
    table_free(&names->by_image);
}

/* Lets go of the maps of the processes that had ended at the previous call. */
static u64 close_ended(void *self)
{
    struct jit_names *names = self;

    table_for_each (struct jit_process, jit, &names->by_image) {
        if (jit->is_over)
            release(names, jit);
        jit->is_over = jit->process->has_ended;
    }
    return UINT64_MAX;
}

static struct jit_process *open_map(struct jit_names *names, const struct process *process)
{
    struct jit_process *jit =
        table_put(&names->by_image, &process->image, sizeof(process->image), NULL);

    jit->process = process;
    if (jit->mapping || process->has_ended ||
        (jit->read_time && now_ns() < jit->read_time + RETRY_INTERVAL))
        return jit;
    jit->read_time = now_ns();
    jit->fd = perf_map_open((pid_t)process->pid);
    if (jit->fd == -EPERM && !jit->was_refused)
        log_warning(
            "the perf map of process %u belongs to another user, and is not read; remove it",
            process->pid);
    jit->was_refused |= jit->fd == -EPERM;
    if (jit->fd < 0)
        return jit;
    jit->mapping = mmap(NULL, page_size(), PROT_NONE, MAP_SHARED, jit->fd, 0);
    if (jit->mapping == MAP_FAILED) {
        jit->mapping = NULL;
        close(jit->fd);
        return jit;
    }
    jit->read_time = 0;
    kernel_watch_perf_map(names->kernel, process->image, jit->mapping);
    jit->first_size = (u64)lseek(jit->fd, 0, SEEK_END);
    return jit;
}

void jit_names_watch(struct jit_names *names, const struct process *process)
{
    array_for_each (module, &process->modules) {
        if (!module->mapping.inode && !module->file && module->mapping.path[0] != '[') {
            open_map(names, process);
            return;
        }
    }
}

static void on_attach(void *names, struct process *process)
{
    jit_names_watch(names, process);
}

static void catch_up(struct jit_names *names, struct jit_process *jit, u64 time)
{
    if (jit->read_time > time || jit->map.parsed_size >= MAX_PERF_MAP_SIZE)
        return;
    jit->read_time = now_ns();
    perf_map_read(&jit->map, jit->fd);
    names->oversized_maps += jit->map.parsed_size >= MAX_PERF_MAP_SIZE;
    names->bad_lines += jit->map.bad_lines;
    jit->map.bad_lines = 0;
}

static u32 name_at(struct jit_process *jit, const struct sample_record *sample, u64 address)
{
    u64 size = sample->perf_map_size ?: jit->first_size;

    if (size == PERF_MAP_AS_IT_IS)
        size = jit->map.parsed_size;
    /* Past the limit, an entry may have been replaced unseen. */
    if (size >= MAX_PERF_MAP_SIZE)
        return TABLE_NONE;
    return sample->perf_map_size ? perf_map_find(&jit->map, address, size)
                                 : perf_map_find_sole(&jit->map, address, size);
}

/* 0 if the map does not list the address. */
static u64 function_at(struct jit_names *names, struct jit_process *jit,
                       const struct sample_record *sample, u64 address)
{
    catch_up(names, jit, sample->time);

    u32 name = name_at(jit, sample, address);
    struct script_function function = {0};

    if (name == TABLE_NONE)
        return 0;
    while (jit->keys.count <= name)
        array_push(&jit->keys, 0);
    if (!jit->keys.items[name]) {
        perf_map_describe(table_key(&jit->map.names, name, NULL), &function);
        jit->keys.items[name] = functions_add(names->functions, RUNTIME_perf_map, &function);
    }
    return jit->keys.items[name];
}

size_t jit_names_apply(struct jit_names *names, const struct process *process,
                       const struct sample_record *sample, struct walk *native)
{
    struct jit_process *jit = NULL;
    bool has_unnamed = false;
    size_t count = 0;

    for (struct frame *frame = native->frames; frame < native->frames + native->count; frame++) {
        if (frame->kind == FRAME_ANONYMOUS && !(frame->flags & FRAME_DISPATCH)) {
            jit = jit ?: open_map(names, process);

            /* An interpreter that is walked lists only copies of its own frames. */
            u64 key = jit->mapping && !sample->script_count
                          ? function_at(names, jit, sample, frame->object)
                          : 0;

            has_unnamed |= !key && !sample->script_count && !sample->unattached_runtimes;
            if (key)
                *frame = (struct frame){key, frame->stack_address, .kind = FRAME_SCRIPT,
                                        .runtime = RUNTIME_perf_map};
        }
        count += frame->kind == FRAME_SCRIPT;
    }
    names->unnamed_stacks += has_unnamed;
    for (int runtime = 0; has_unnamed && !jit->mapping && runtime < RUNTIME_COUNT; runtime++) {
        const struct interpreter *interpreter = process_interpreter(process, runtime);

        names->advice = interpreter && interpreter->advice ? interpreter->advice : names->advice;
    }
    return count;
}

static bool keep_process(void *names, const void *image, void *value)
{
    struct jit_process *jit = value;

    (void)image;
    if (jit->process->is_gone)
        release(names, jit);
    return !jit->process->is_gone;
}

static void forget_unused(void *names)
{
    table_sweep(&((struct jit_names *)names)->by_image, keep_process, names);
}

const struct subscriber_ops jit_names_subscription = {
    .on_attach = on_attach, .poll = close_ended, .forget_unused = forget_unused};
