#include "model/attachments.h"

#include "base/clock.h"
#include "base/log.h"

/* The process runs while it is checked, so one mismatch may be a race. */
#define MAX_MISMATCHES 3
#define ATTEMPTS_IN_A_ROW 16

struct runtime_instance *process_runtime(const struct process *process, enum runtime_id runtime)
{
    struct attachment *attachment = process->attachments[runtime];

    return attachment && attachment->instance.interpreter ? &attachment->instance : NULL;
}

/* V8 maps a part of its own file a second time, elsewhere. The largest mapping is the loader's. */
static struct loaded_file as_loaded(const struct process *process, const struct module *module,
                                    enum runtime_id runtime)
{
    array_for_each (other, &process->modules)
        if (other->file == module->file &&
            other->mapping.end - other->mapping.start > module->mapping.end - module->mapping.start)
            module = other;

    const struct mapping *mapping = &module->mapping;
    const struct elf_file *elf = module->file->elf;

    return (struct loaded_file){elf, module->file->interpreters[runtime],
                                elf_file_bias(elf, mapping->start, mapping->end, mapping->offset)};
}

const struct interpreter *process_interpreter(const struct process *process,
                                              enum runtime_id runtime)
{
    array_for_each (module, &process->modules)
        if (module->file && module->file->interpreters[runtime])
            return module->file->interpreters[runtime];
    return NULL;
}

static struct attachment *get_attachment(struct process *process, enum runtime_id runtime)
{
    if (!process->attachments[runtime])
        process->attachments[runtime] = alloc_zeroed(sizeof(struct attachment));
    return process->attachments[runtime];
}

const struct runtime_config *process_walker_config(const struct process *process,
                                                   enum runtime_id runtime)
{
    static const struct runtime_config nothing;
    const struct attachment *attachment = process->attachments[runtime];

    if (!attachment || !attachment->is_published)
        return NULL;
    return attachment->is_muted ? &nothing : &attachment->instance.config;
}

static int publish(struct processes *processes, struct process *process, enum runtime_id runtime)
{
    struct attachment *attachment = process->attachments[runtime];

    attachment->is_published = true;
    processes->seen_runtimes |= (u32)(attachment->instance.interpreter != NULL) << runtime;
    if (!*process->runtime_name && attachment->instance.interpreter)
        memcpy(process->runtime_name, attachment->instance.interpreter->version, MAX_VERSION_SIZE);
    return kernel_set_runtime(processes->files->kernel, process->image, runtime,
                              process_walker_config(process, runtime));
}

void attachments_set(struct processes *processes, struct process *process, enum runtime_id runtime,
                     const struct runtime_instance *instance)
{
    get_attachment(process, runtime)->instance = *instance;
    publish(processes, process, runtime);
}

void attachments_mute(struct processes *processes, struct process *process, const struct file *file,
                      bool is_muted)
{
    for (int runtime = 0; runtime < RUNTIME_COUNT; runtime++) {
        if (file->interpreters[runtime]) {
            get_attachment(process, runtime)->is_muted = is_muted;
            publish(processes, process, runtime);
        }
    }
}

/* Moves the copy that runs to the front. False if none does yet. */
static bool choose_started(const struct runtime_ops *runtime, pid_t tid, struct loaded_files files,
                           struct loaded_file *copies)
{
    for (size_t i = 0; i < files.count; i++) {
        struct loaded_file copy = copies[i];

        if (runtime->has_started(&(struct memory){.tid = tid},
                                 &(struct loaded_files){files.program, &copy, 1})) {
            copies[i] = copies[0];
            copies[0] = copy;
            return true;
        }
    }
    return false;
}

/* Returns false if it should be tried again. */
static bool try_attach(struct process *process, pid_t tid, enum runtime_id runtime,
                       const struct loaded_files *files)
{
    struct attachment *attachment = get_attachment(process, runtime);
    struct runtime_instance instance = {.interpreter = files->interpreters[0].interpreter};
    struct memory memory = {.tid = tid};

    if (attachment->instance.is_partial && attachment->instance.interpreter == instance.interpreter)
        memcpy(instance.notes, attachment->instance.notes, sizeof(instance.notes));

    enum attach_result result = runtimes[runtime]->attach(&instance, &memory, files);

    if (result == ATTACH_NOT_READY ||
        (result == ATTACH_MISMATCH && ++attachment->mismatches < MAX_MISMATCHES))
        return false;
    if (result == ATTACH_DONE)
        attachment->instance = instance;
    else
        log_warning("%s in process %u does not have the structures that this tracer expects; "
                    "its stacks will have native frames only",
                    instance.interpreter->version, process->pid);
    return true;
}

void attachments_update(struct processes *processes, struct process *process, pid_t tid,
                        enum runtime_id runtime)
{
    const struct module *program = process_program_module(process);
    SCOPED ARRAY(struct loaded_file) found = {0};
    u64 hash = 0;

    if (program && program->file->interpreters[runtime] &&
        !program->file->interpreters[runtime]->refusal)
        array_push(&found, as_loaded(process, program, runtime));
    array_for_each (module, &process->modules) {
        const struct interpreter *interpreter =
            module->file ? module->file->interpreters[runtime] : NULL;

        if (interpreter && !interpreter->refusal &&
            (!found.count || (found.items[0].elf != module->file->elf &&
                              found.items[found.count - 1].elf != module->file->elf)))
            array_push(&found, as_loaded(process, module, runtime));
    }
    array_for_each (file, &found)
        hash = hash_mix(hash_mix(hash, (u64)file->elf), file->bias);

    struct loaded_files files = {.interpreters = found.items, .count = found.count};

    if (program)
        files.program = as_loaded(process, program, runtime);

    struct attachment *attachment = found.count ? get_attachment(process, runtime) : NULL;

    if (attachment && attachment->settled_for != hash) {
        attachment->has_copies = found.count > 1 && runtimes[runtime]->has_started;
        if (attachment->has_copies && !choose_started(runtimes[runtime], tid, files, found.items)) {
            /* With no config, the first tick in any of them asks for another look. */
            kernel_forget_runtime(processes->files->kernel, process->image, runtime);
            attachment->settled_for = attachment->is_published = 0;
        } else if (try_attach(process, tid, runtime, &files) &&
                   !publish(processes, process, runtime)) {
            attachment->settled_for = hash;
        }
    }
}

void attachments_complete(struct processes *processes, struct process *process,
                          enum runtime_id runtime)
{
    struct attachment *attachment = process->attachments[runtime];
    u64 start = now_ns();

    if (!attachment || !(attachment->instance.is_partial || attachment->has_copies) ||
        start < attachment->next_attempt)
        return;
    attachment->settled_for = 0;
    attachments_update(processes, process, process_live_thread((pid_t)process->pid), runtime);
    attachment->next_attempt =
        now_ns() +
        (now_ns() - start) * (1 + attachment->attempts * attachment->attempts / ATTEMPTS_IN_A_ROW);
    attachment->attempts++;
}

bool attachments_miss_a_copy(struct processes *processes, struct process *process,
                             struct walk *native)
{
    for (int runtime = 0; runtime < RUNTIME_COUNT; runtime++) {
        const struct attachment *attachment = process->attachments[runtime];

        if (!attachment || !attachment->has_copies ||
            !(files_mark_evaluators(processes->files, native) >> runtime & 1))
            continue;
        for (const struct frame *frame = native->frames; frame < native->frames + native->count;
             frame++) {
            if (frame->kind == FRAME_FILE && (frame->flags & FRAME_EVALUATOR) &&
                frame->runtime == 1U << runtime &&
                files_find(processes->files, frame->object)->interpreters[runtime] !=
                    attachment->instance.interpreter) {
                attachments_complete(processes, process, runtime);
                return true;
            }
        }
    }
    return false;
}

void attachments_add_allocator(struct processes *processes, struct process *process,
                               enum runtime_id runtime, u64 address)
{
    u64 *known = get_attachment(process, runtime)->allocators;

    for (size_t i = 0; i < MAX_FOUND_ALLOCATORS && known[i] != address; i++) {
        if (!known[i]) {
            known[i] = address;
            processes_scan(processes, process, process_live_thread((pid_t)process->pid));
            return;
        }
        if (i + 1 == MAX_FOUND_ALLOCATORS && !process->attachments[runtime]->has_more_allocators++)
            log_warning(
                "process %u has more than %d allocators of its own, and the rest are not probed",
                process->pid, MAX_FOUND_ALLOCATORS);
    }
}

/* BPF gave the child the parent's config as it was at the fork, which may have been none yet. */
void attachments_inherit(struct processes *processes, struct process *child,
                         const struct process *parent)
{

    for (int runtime = 0; runtime < RUNTIME_COUNT; runtime++) {
        const struct attachment *attachment = parent->attachments[runtime];

        if (!attachment || !attachment->settled_for || child->attachments[runtime])
            continue;
        child->attachments[runtime] = alloc_copy(attachment, sizeof(*attachment));
        publish(processes, child, runtime);
    }
}
