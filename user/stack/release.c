/* Each round, every file grows older, except one that was loaded or sampled since the last round,
 * is still mapped, or holds an attached runtime or probe. An old one gives the names of its stored
 * frames and is closed. Once those frames have gone too, it is forgotten. */
#include "stack/release.h"

#include "base/clock.h"
#include "model/attachments.h"
#include "stack/waiting.h"

/* So a file goes 15 to 20 s after its last use. A program that is run more often stays loaded. */
#define ROUND_NS (5 * NS_PER_SECOND)
#define RELEASE_AT_ROUND 4

static bool is_due(const struct file *file)
{
    return file && !file->is_released && file->idle_rounds >= RELEASE_AT_ROUND;
}

static bool is_any_due(const struct files *files)
{
    for (EACH_ID(id, &files->by_key))
        if (is_due(table_value(&files->by_key, id)))
            return true;
    return false;
}

static void mark_interpreters(const struct files *files, const struct process *process)
{
    for (int runtime = 0; runtime < RUNTIME_COUNT; runtime++) {
        const struct runtime_instance *instance = process_runtime(process, runtime);

        if (!instance)
            continue;
        table_for_each (struct file, file, &files->by_key)
            if (file->interpreters[runtime] == instance->interpreter)
                file->idle_rounds = 0;
    }
}

/* One process that still maps a file is enough to keep it, so most are not asked. */
static void mark_mapped(const struct process *process)
{
    pid_t tid = 0;

    array_for_each (module, &process->modules)
        if (is_due(module->file) &&
            process_still_maps(tid = tid ?: process_live_thread((pid_t)process->pid),
                               &module->mapping))
            module->file->idle_rounds = 0;
}

/* A forked child has no list of modules, and one that loads a known file has an old one. So all
 * mappings are read before a file goes. */
static void mark_after_scan(struct processes *processes, struct process *process)
{
    pid_t tid = process->has_ended ? 0 : process_live_thread((pid_t)process->pid);

    if (tid && !process->next_environment)
        processes_scan(processes, process, tid);
    array_for_each (module, &process->modules)
        if (module->file)
            module->file->idle_rounds = 0;
    mark_interpreters(processes->files, process);
}

static struct file *file_of(const struct engine *engine, const struct stored_frame *frame)
{
    return frame->kind == FRAME_FILE
               ? table_get(&engine->model->files.by_key, &frame->object, sizeof(frame->object))
               : NULL;
}

static void release_due_files(struct engine *engine)
{
    struct files *files = &engine->model->files;
    const struct table *frames = &engine->stacks.frames;

    kernel_hold_records(engine->model->kernel);
    table_for_each (struct file, file, &files->by_key) {
        bool is_open = false;

        if (!is_due(file))
            continue;
        for (EACH_ID(frame_id, frames)) {
            const struct stored_frame *frame = table_key(frames, frame_id, NULL);

            if (frame->kind != FRAME_FILE || frame->object != file->key)
                continue;
            if (!is_open)
                files_open_names(files, file);
            is_open = true;
            file_names_save(&file->names, frame->offset, frame->flags);
        }
        files_release(files, file);
    }
}

/* For a file that has been let go, idle_rounds only tells whether anything points to it. */
static void forget_released_files(struct engine *engine)
{
    struct files *files = &engine->model->files;

    for (EACH_ID(id, &engine->stacks.frames)) {
        struct file *file = file_of(engine, table_key(&engine->stacks.frames, id, NULL));

        if (file && file->is_released)
            file->idle_rounds = 0;
    }
    table_for_each (const struct process, process, &engine->model->processes.by_image)
        if (process->program && process->program->is_released)
            process->program->idle_rounds = 0;
    table_for_each (struct file, file, &files->by_key)
        if (file->is_released && file->idle_rounds)
            files_forget(files, file);
}

void release_idle_files(struct engine *engine)
{
    struct processes *processes = &engine->model->processes;
    bool has_released_files = false;

    engine->release_time = engine->release_time ?: now_ns();
    if (now_ns() < engine->release_time + ROUND_NS)
        return;
    engine->release_time += ROUND_NS;
    engine->release_time = MAX(engine->release_time, now_ns() - ROUND_NS / 2);
    table_for_each (struct file, file, &engine->model->files.by_key) {
        file->idle_rounds += file->key != VDSO_FILE_KEY;
        has_released_files |= file->is_released;
    }
    NOTIFY(processes->subscribers, mark_needed_files);
    for (EACH_ID(id, &processes->by_image))
        mark_mapped(table_value(&processes->by_image, id));
    if (is_any_due(&engine->model->files)) {
        waiting_finish(engine, true);
        for (EACH_ID(id, &processes->by_image))
            mark_after_scan(processes, table_value(&processes->by_image, id));
        release_due_files(engine);
    }
    if (has_released_files)
        forget_released_files(engine);
}
