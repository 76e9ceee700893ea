#include "stack/waiting.h"

#include "stack/samples.h"

/* Beyond this the tracer waits for the files itself, and reads no more records meanwhile. */
#define MAX_WAITING_BYTES (32 << 20)

static void ask_for_file(struct processes *processes, struct process *process,
                         const struct sample_record *record, u64 key, u64 address)
{
    struct files *files = processes->files;
    u64 shortages = files->descriptor_shortages;
    pid_t tid = (pid_t)record->thread.tid;

    if (process->scan_time >= record->time || processes_start_scan(processes, process, tid))
        return;

    const struct module *module = process_module_at(process, address);

    /* If the process is still there, the file is what cannot be read. */
    if (!files_find(files, key) && module && !module->file &&
        shortages == files->descriptor_shortages && process_live_thread(tid))
        files_add_unreadable(files, key, module->mapping.path);
}

static bool must_wait(const struct engine *engine, const struct waiting_sample *sample)
{
    const struct file *file = files_find(&engine->model->files, sample->file);

    return sample->thread->process->scanned_tid || (file && file->is_pending);
}

void waiting_keep(struct engine *engine, struct thread *thread, const struct sample_record *record,
                  size_t size, u64 key, u64 address)
{
    struct waiting_sample sample = {.thread = thread, .file = key, .size = size};

    ask_for_file(&engine->model->processes, thread->process, record, key, address);
    if (engine->waiting_bytes + size > MAX_WAITING_BYTES)
        waiting_finish(engine, true);
    sample.record = alloc_copy(record, size);
    array_push(&engine->waiting, sample);
    engine->waiting_bytes += size;
    thread->process->waiting_samples++;
}

static bool take_if_ready(struct engine *engine, const struct waiting_sample *sample,
                          bool is_after_drain)
{
    if (must_wait(engine, sample))
        return false;
    /* Its walk may derive rules, which takes long, while more copies of stacks fill the ring. */
    if (is_after_drain) {
        kernel_hold_records(engine->model->kernel);
        engine->is_behind = true;
    }
    samples_take_stack(engine, sample->thread, sample->record, sample->size);
    sample->thread->process->waiting_samples--;
    engine->waiting_bytes -= sample->size;
    free(sample->record);
    return true;
}

void waiting_finish(struct engine *engine, bool waits)
{
    /* Taking a sample can start another scan. */
    do {
        processes_finish_scans(&engine->model->processes, waits);
        array_keep_if(&engine->waiting, sample, !take_if_ready(engine, sample, !waits));
    } while (waits && (engine->waiting.count || engine->model->processes.loading.count));
}
