#include "stack/late_unwind.h"

#include "stack/process_world.h"

struct late_walk {
    struct process_world base;
    const struct stack_copy *copy;
    u64 time;
    struct host_walker *walker;
    struct code_mapping first; /* BPF has looked up this one address, so it needs no module */
    bool has_missed;           /* something that BPF would have known */
};

/* A program that ends, or unloads a plugin, may have unmapped the code before it was scanned. */
static bool find_unmapped(const struct late_walk *late, u64 address, struct code_mapping *found)
{
    const struct process *process = late->base.process;

    array_for_each (former, &process->former_modules) {
        if (address < former->mapping.start || address >= former->mapping.end)
            continue;

        const struct file *file = files_find(late->base.files, former->file_key);

        *found = code_mapping_of(&former->mapping, file);
        return late->time < process->scan_time &&
               (!former->file_key || (file && !file->is_pending));
    }
    return false;
}

static bool find_code_at(const struct late_walk *late, u64 address, struct code_mapping *found)
{
    const struct module *module = process_module_at(late->base.process, address);

    if (!module || (module->file ? module->file->is_pending : module->mapping.inode))
        return find_unmapped(late, address, found);
    *found = code_mapping_of(&module->mapping, module->file);
    return true;
}

static bool find_loaded(void *context, u64 address, struct code_mapping *found)
{
    struct late_walk *late = context;

    *found = late->first;
    if (address == late->first.info.start || find_code_at(late, address, found))
        return true;
    late->has_missed = true;
    return false;
}

/* For a process that has ended since the sample. */
static bool read_code_from_file(const struct late_walk *late, u64 address, void *to, size_t size)
{
    struct code_mapping code;
    const struct file *file = find_code_at(late, address, &code)
                                  ? files_find(late->base.files, code.info.file_key)
                                  : NULL;
    u64 linked;

    return file && file->elf &&
           elf_file_address_of(file->elf, address - code.info.start + code.info.file_offset,
                               &linked) &&
           elf_file_read(file->elf, linked, to, size);
}

/* The stack has changed since, so it is read from the copy alone. Code, and what a runtime keeps
 * about the code that it generates, is read from the process. */
static bool read_copy(void *context, u64 address, void *to, size_t size)
{
    struct late_walk *late = context;
    const struct stack_copy *copy = late->copy;
    u64 offset = address - copy->address;

    if (offset <= copy->size && size <= copy->size - offset) {
        memcpy(to, (const u8 *)(copy + 1) + offset, size);
        return true;
    }

    /* After a signal's frame, the walk may have come to another stack. At the end of a fiber's it
     * has left the copy too, and still needs the code. */
    bool may_be_stack = (address + size > copy->address && address < copy->stack_end) ||
                        host_walker_stack_pointer(late->walker) - copy->address >= copy->size;
    bool is_read = (!may_be_stack && memory_read(&late->base.memory, address, to, size)) ||
                   read_code_from_file(late, address, to, size);

    late->has_missed |= !is_read;
    return is_read;
}

void late_unwind(struct files *files, const struct process *process,
                 const struct sample_record *sample, const struct stack_copy *copy,
                 struct walk *walk, kernel_record_fn *handle, void *context)
{
    struct frame *last = &walk->frames[walk->count - 1];
    u64 address = registers_code_address(&copy->registers);
    const struct module *module = process_module_at(process, address);
    const struct file *file = files_find(files, last->object);
    u32 offset = last->offset;

    /* BPF knew only the archive. */
    if (!file && module && module->file && module->file->place_in_archive) {
        file = module->file;
        offset -= file->place_in_archive;
    }
    if (!file || file->is_pending)
        return;

    struct late_walk late = {
        .copy = copy,
        .time = sample->time,
        .walker = host_walker_new(&late.base.world),
        .first = code_mapping_of(&(struct mapping){address, address + 1, offset, .path = ""}, file),
    };
    struct stopped_thread thread = {
        sample->thread,
        {copy->registers, .first_stack_pointer = copy->first_stack_pointer},
        sample->thread_pointer,
        .status = WALK_CONTINUE};

    process_world_init(&late.base, files, handle, context);
    late.base.world.read = read_copy;
    late.base.world.find_code = find_loaded;
    late.base.process = process;
    late.base.memory.tid = (pid_t)sample->thread.tid;

    /* It begins with the last frame again. */
    const struct sample_record *rest = host_walk_native(late.walker, &thread);
    size_t count = MIN(rest->native_count, MAX_NATIVE_FRAMES - (walk->count - 1));

    memcpy(last, rest + 1, count * sizeof(*last));
    walk->count += count - 1;
    if (count < rest->native_count)
        walk->status = WALK_TRUNCATED;
    else if (rest->native_status == WALK_COMPLETE || !late.has_missed)
        walk->status = rest->native_status;
    host_walker_free(late.walker);
}
