#include "stack/late_unwind.h"

#include "model/attachments.h"

struct unwind_memory {
    const struct stack_copy *copy;
};

static bool unwind_read(struct unwind_memory *memory, u64 address, u64 *word)
{
    u64 offset = address - memory->copy->address;

    if (offset > memory->copy->size || memory->copy->size - offset < sizeof(*word))
        return false;
    memcpy(word, (const u8 *)(memory->copy + 1) + offset, sizeof(*word));
    return true;
}

#include "unwind_step.h"

static u32 offset_in_file(const struct module *module, u64 address)
{
    return address - module->mapping.start + module->mapping.offset;
}

static const struct file *load_first_file(struct processes *processes, struct process *process,
                                          const struct sample_record *sample, u64 key, u64 address)
{
    u64 shortages = processes->files->descriptor_shortages;
    bool is_scanned = process->scan_time < sample->time &&
                      !processes_scan(processes, process, (pid_t)sample->thread.tid);
    const struct file *file = files_find(processes->files, key);
    const struct module *module = process_module_at(process, address);

    /* If the process is still there, the file is what cannot be read. */
    if (!file && is_scanned && module && !module->file &&
        shortages == processes->files->descriptor_shortages &&
        process_live_thread((pid_t)sample->thread.tid))
        return files_add_unreadable(processes->files, key, module->mapping.path);
    return file;
}

#define OR_IS_ATTACHED(name) || process_runtime(process, RUNTIME_##name)

/* Only its step in BPF can leave such code. A frame pointer would skip frames unseen. */
static bool has_compiling_runtime(const struct process *process)
{
    return false FOR_EACH_COMPILING_RUNTIME(OR_IS_ATTACHED);
}

void late_unwind(struct processes *processes, struct process *process,
                 const struct sample_record *sample, const struct stack_copy *copy,
                 struct walk *walk)
{
    static const struct unwind_table no_table;
    struct unwind_memory memory = {copy};
    struct registers registers = copy->registers;
    struct frame *frame = &walk->frames[walk->count - 1];
    const struct file *file = load_first_file(processes, process, sample, frame->object,
                                              unwind_lookup_address(&registers));

    if (!file)
        return;
    for (;;) {
        const struct unwind_rule *rule = unwind_table_rule(file ? &file->unwind : &no_table,
                                                           &processes->files->rules, frame->offset);

        walk->status = unwind_step(&memory, &registers, rule, frame, copy->first_stack_pointer);
        if (walk->status != WALK_CONTINUE)
            break;

        u64 address = unwind_lookup_address(&registers);
        const struct module *module = process_module_at(process, address);
        bool is_known =
            module && (module->file || (!module->mapping.inode && !has_compiling_runtime(process)));

        if (!is_known || walk->count == MAX_NATIVE_FRAMES) {
            walk->status = is_known ? WALK_TRUNCATED : WALK_DEFERRED;
            break;
        }
        file = module->file;
        frame = &walk->frames[walk->count++];
        *frame = (struct frame){
            .kind = file ? FRAME_FILE : FRAME_ANONYMOUS,
            .object = file ? file->key : address,
            .offset = file ? offset_in_file(module, address) : 0,
            .stack_address = registers.value[REGISTER_SP],
        };
    }
    /* The stack is readable; it is the copy that ended. */
    if (walk->status == WALK_UNREADABLE)
        walk->status = WALK_DEFERRED;
}
