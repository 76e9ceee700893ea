#include "model/processes.h"

#include "base/clock.h"
#include "model/attachments.h"
#include "target/members.h"

#include <errno.h>

void processes_init(struct processes *processes, struct files *files,
                    struct subscribers *subscribers)
{
    *processes = (struct processes){
        .files = files, .subscribers = subscribers, .by_image = TABLE_OF(struct process)};
}

static void forget_modules(struct process *process)
{
    array_for_each (module, &process->modules)
        free(module->mapping.path);
    array_free(&process->modules);
}

static void retire_modules(struct process *process)
{
    process->former_modules.count = 0;
    array_for_each (module, &process->modules) {
        struct former_module former = {module->mapping, module->file ? module->file->key : 0};

        former.mapping.path = "";
        if (module->file || !module->mapping.inode)
            array_push(&process->former_modules, former);
    }
    forget_modules(process);
}

static void release(struct process *process)
{
    forget_modules(process);
    array_free(&process->former_modules);
    for (int runtime = 0; runtime < RUNTIME_COUNT; runtime++) {
        free(process->attachments[runtime]);
        process->attachments[runtime] = NULL;
    }
}

void processes_free(struct processes *processes)
{
    table_for_each (struct process, process, &processes->by_image) {
        release(process);
        origin_free(&process->origin);
    }
    origin_free(&processes->shared_origin);
    table_free(&processes->by_image);
    array_free(&processes->exited);
    array_free(&processes->loading);
    containers_free(&processes->containers);
}

struct process *processes_get(struct processes *processes, u64 image, u32 pid)
{
    struct process *process = table_put(&processes->by_image, &image, sizeof(image), NULL);

    process->image = image;
    process->pid = pid ?: process->pid;
    origin_fill(&process->origin, &processes->shared_origin);
    return process;
}

struct process *processes_find(const struct processes *processes, u64 image)
{
    return image ? table_get(&processes->by_image, &image, sizeof(image)) : NULL;
}

bool processes_has_ended(const struct processes *processes, u64 image)
{
    const struct process *process = processes_find(processes, image);

    return process && process->has_ended;
}

const struct module *process_module_at(const struct process *process, u64 address)
{
    size_t rank = array_rank(&process->modules, mapping.start, address);
    const struct module *module = rank ? &process->modules.items[rank - 1] : NULL;

    return module && address < module->mapping.end ? module : NULL;
}

const struct module *process_program_module(const struct process *process)
{
    array_for_each (module, &process->modules)
        if (module->mapping.is_main_program && module->file && module->file->elf)
            return module;
    return NULL;
}

char *process_getenv(const struct process *process, const char *name)
{
    if (!process->next_environment)
        return process_variable(process_live_thread((pid_t)process->pid), name);

    const char *value = environment_get(process->next_environment, name);

    return value ? alloc_text(value) : NULL;
}

/* The index of the first mapping of the same file. Only that one is opened, as a file may have more
 * mappings than the tracer has descriptors. */
static u32 first_of_its_file(struct table *firsts, const struct mapping *mapping, u32 index)
{
    u64 key[] = {mapping->device, mapping->inode, hash_bytes(mapping->path, strlen(mapping->path))};
    bool added;
    u32 *first = table_put(firsts, key, sizeof(key), &added);

    return *first = added ? index : *first;
}

/* All files are found before any is read, as the process may end while a large one is. */
static void load_modules(struct files *files, struct process *process, pid_t tid,
                         const struct mappings *mappings)
{
    const struct mapping *all = mappings->code.items;
    SCOPED int *found = alloc_zeroed(mappings->code.count * sizeof(*found));
    SCOPED_TABLE struct table firsts = TABLE_OF(u32);

    for (u32 i = 0; i < mappings->code.count; i++)
        if (first_of_its_file(&firsts, &all[i], i) == i)
            found[i] = process_find_mapped_file(tid, &all[i]);
    for (u32 i = 0; i < mappings->code.count; i++) {
        u32 first = first_of_its_file(&firsts, &all[i], i);
        struct file *file = first == i ? files_load(files, tid, &all[i], found[i])
                                       : process->modules.items[first].file;

        /* An archive may hold several libraries. */
        if (file && file->place_in_archive && all[i].offset != all[first].offset)
            file = files_load(files, tid, &all[i], process_find_mapped_file(tid, &all[i]));
        array_push(&process->modules, {all[i], file});
        process->modules.items[i].mapping.offset -= file ? file->place_in_archive : 0;
    }
}

static bool is_current(const struct processes *processes, const struct process *process)
{
    return kernel_process(processes->files->kernel, process->pid).image == process->image;
}

static bool has_pending_files(const struct process *process)
{
    array_for_each (module, &process->modules)
        if (module->file && module->file->is_pending)
            return true;
    return false;
}

static void finish_scan(struct processes *processes, struct process *process, pid_t tid)
{
    const struct module *program = process_program_module(process);

    process->program = program ? program->file : process->program;
    if (process->was_replaced)
        return;
    for (int runtime = 0; runtime < RUNTIME_COUNT; runtime++)
        attachments_update(processes, process, tid, runtime);
    NOTIFY(processes->subscribers, on_scan, process);
}

u64 processes_scan_if_due(struct processes *processes, struct process *process, u64 since,
                          u64 shortest_ns, u64 longest_ns)
{
    u64 interval = MIN(MAX((now_ns() - since) / 4, shortest_ns), longest_ns);

    if (now_ns() - process->scan_time >= interval)
        processes_scan(processes, process, process_live_thread((pid_t)process->pid));
    return interval;
}

void processes_finish_scans(struct processes *processes, bool waits)
{
    files_finish_loads(processes->files, waits);
    for (size_t i = 0; i < processes->loading.count; i++) {
        struct process *process = processes->loading.items[i];
        pid_t tid = process->scanned_tid;

        if (has_pending_files(process))
            continue;
        processes->loading.items[i--] = processes->loading.items[--processes->loading.count];
        process->scanned_tid = 0;
        finish_scan(processes, process, tid);
    }
}

static int scan(struct processes *processes, struct process *process, pid_t tid, bool waits)
{
    struct mappings mappings;

    process->scan_time = now_ns();

    int error = process_read_mappings(tid, &mappings);

    /* After an exec, what was read belongs to the next image. */
    if (!error && (!mappings.code.count || !is_current(processes, process)))
        error = -ESRCH;
    if (error) {
        files_note_error(processes->files, error);
        mappings_free(&mappings);
        return error;
    }
    retire_modules(process);
    load_modules(processes->files, process, tid, &mappings);
    array_free(&mappings.code);
    if (!process->scanned_tid)
        array_push(&processes->loading, process);
    process->scanned_tid = tid;
    processes_finish_scans(processes, waits && has_pending_files(process));
    return 0;
}

int processes_scan(struct processes *processes, struct process *process, pid_t tid)
{
    return scan(processes, process, tid, true);
}

int processes_start_scan(struct processes *processes, struct process *process, pid_t tid)
{
    return scan(processes, process, tid, false);
}

bool processes_find_origin(struct processes *processes, struct process *process)
{
    SCOPED struct buffer cgroups = {0};
    pid_t pid = (pid_t)process->pid;
    const struct container *container = processes->shared_origin.of[ORIGIN_CONTAINER]
                                            ? NULL
                                            : containers_around(&processes->containers, pid);

    if (container)
        origin_fill(&process->origin, &container->origin);
    process_read_entry(&cgroups, pid, "cgroup");
    /* One that is ending may be listed in the root cgroup. */
    if (!process_live_thread(pid))
        return false;

    SCOPED char *unit = cgroup_unit(buffer_text(&cgroups));

    origin_fill(&process->origin, &(struct origin){{[ORIGIN_UNIT] = unit}});
    return true;
}

/* A container's descendants stay its own, but a unit ends at its cgroup. */
static void place_new_image(struct processes *processes, struct process *process,
                            const struct process *previous, const struct process_record *record)
{
    bool is_read = (record->event != PROCESS_FORK || record->has_moved) &&
                   processes_find_origin(processes, process);
    struct origin inherited = previous ? previous->origin : (struct origin){0};

    if (is_read || record->has_moved)
        inherited.of[ORIGIN_UNIT] = NULL;
    origin_fill(&process->origin, &inherited);
}

struct process *processes_on_event(struct processes *processes, const struct process_record *record)
{
    struct process *process = processes_get(processes, record->image, record->pid);
    struct process *previous = processes_find(processes, record->previous_image);

    if (record->event <= PROCESS_JOIN)
        memcpy(process->name, record->comm, COMM_SIZE - 1);
    if (record->event == PROCESS_EXIT) {
        process->has_ended = true;
        array_push(&processes->exited, process);
    }
    if (record->event <= PROCESS_JOIN)
        place_new_image(processes, process, previous, record);
    if (record->event == PROCESS_JOIN)
        processes_start_scan(processes, process, process_live_thread((pid_t)record->pid));
    if (record->event == PROCESS_FORK && previous) {
        process->program = previous->program;
        attachments_inherit(processes, process, previous);
    }
    if (record->event == PROCESS_EXEC) {
        kernel_forget_runtimes(processes->files->kernel, record->previous_image);
        if (previous) {
            process->is_named = previous->is_named;
            previous->has_ended = previous->was_replaced = true;
            array_push(&processes->exited, previous);
        }
        processes_start_scan(processes, process, (pid_t)record->pid);
    }
    return process;
}

void processes_untrack_exited(struct processes *processes)
{
    struct kernel *kernel = processes->files->kernel;
    size_t kept = 0;

    array_for_each (entry, &processes->exited) {
        struct process *process = *entry;
        bool is_tracked = is_current(processes, process);

        if (process->waiting_samples || process->scanned_tid ||
            (is_tracked && process_thread_exists((pid_t)process->pid, (pid_t)process->pid))) {
            processes->exited.items[kept++] = process;
            continue;
        }
        if (is_tracked)
            kernel_remove_entry(kernel, "processes", &process->pid);
        kernel_forget_runtimes(kernel, process->image);
        release(process);
    }
    processes->exited.count = kept;
}

bool processes_keep_unless_gone(void *processes, const void *image, void *value)
{
    const struct process *process = processes_find(processes, *(const u64 *)image);

    (void)value;
    return process && !process->is_gone;
}

static bool keep_process(void *context, const void *key, void *value)
{
    struct process *process = value;

    (void)context, (void)key;
    if (process->is_gone) {
        release(process);
        origin_free(&process->origin);
    }
    return !process->is_gone;
}

void processes_forget_gone(struct processes *processes)
{
    table_sweep(&processes->by_image, keep_process, NULL);
}
