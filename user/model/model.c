#include "model/model.h"

#include "base/log.h"
#include "model/attachments.h"

#include <errno.h>
#include <stdio.h>

void model_init(struct model *model, struct kernel *kernel, double max_overhead)
{
    *model = (struct model){.kernel = kernel, .main_process = &model->nobody};
    files_init(&model->files, kernel);
    processes_init(&model->processes, &model->files, &model->subscribers);
    threads_init(&model->threads, &model->processes);
    functions_init(&model->functions);
    overhead_init(&model->overhead, kernel, max_overhead);
}

void model_free(struct model *model)
{
    overhead_free(&model->overhead);
    functions_free(&model->functions);
    threads_free(&model->threads);
    processes_free(&model->processes);
    files_free(&model->files);
    array_free(&model->subscribers.all);
}

/* Kept as text, because a process that has ended gives up its runtimes. */
void model_describe(struct model *model)
{
    SCOPED struct buffer text = {0};

    if (model->is_machine) {
        snprintf(model->description, sizeof(model->description), "%s", model->target_name);
        return;
    }
    if (model->target_name && strcmp(model->target_name, model->main_process->name) != 0)
        buffer_printf(&text, "%s%s", model->target_name, model->main_process->pid ? ": " : "");
    buffer_add_text(&text, model->main_process->name);
    for (int runtime = 0; runtime < RUNTIME_COUNT; runtime++) {
        const struct runtime_instance *instance = process_runtime(model->main_process, runtime);

        if (instance && instance->interpreter->version[0] &&
            strcmp(instance->interpreter->version, model->main_process->name) != 0)
            buffer_printf(&text, ", %s", instance->interpreter->version);
    }
    snprintf(model->description, sizeof(model->description), "%s", buffer_text(&text));
}

struct process *model_add_process(struct model *model, pid_t pid, u64 flags, bool is_named)
{
    u64 image = kernel_track_process(model->kernel, pid, flags);

    if (!image) {
        log_error("cannot follow process %d; name at most %d processes", pid, MAX_PROCESSES);
        return NULL;
    }

    struct process *process = processes_get(&model->processes, image, pid);

    if (model->main_process == &model->nobody)
        model->main_process = process;
    process->is_named = is_named;
    target_cpu_add(&model->overhead.cpu, pid);
    processes_find_origin(&model->processes, process);
    process_name(pid, process->name);
    if (flags & PROCESS_AWAITS_EXEC)
        return process;

    /* One that exits or executes meanwhile is no failure: the event loop hears of it. */
    int error = processes_scan(&model->processes, process, process_live_thread(pid));
    bool is_forbidden = error == -EACCES || error == -EPERM;

    model->unreadable_processes += is_forbidden;
    if (!is_forbidden || model->skips_unreadable) {
        NOTIFY(&model->subscribers, on_attach, process);
        return process;
    }
    log_error(
        "no privilege to read process %d, which takes root or CAP_SYS_PTRACE; run it with sudo",
        pid);
    return NULL;
}

static void act_on_news(struct model *model, struct process *process,
                        const struct function_record *record, struct function_news news)
{
    struct runtime_instance *instance = process_runtime(process, record->runtime);

    if (news.is_marker && instance && instance->has_stand_ins) {
        instance->is_partial = true;
        news.loading_runtimes |= 1U << record->runtime;
    }
    if (news.allocator && kernel_options(model->kernel)->features.allocators)
        attachments_add_allocator(&model->processes, process, record->runtime, news.allocator);
    for (int runtime = 0; runtime < RUNTIME_COUNT; runtime++)
        if (news.loading_runtimes >> runtime & 1)
            attachments_complete(&model->processes, process, runtime);
}

void model_on_function(struct model *model, const struct function_record *record, size_t size)
{
    struct process *process =
        processes_get(&model->processes, record->thread.image, record->thread.pid);
    struct memory memory = {(pid_t)record->thread.tid, record + 1,
                            .pieces_size = size - sizeof(*record)};

    if (record->is_partial && !process_thread_exists((pid_t)record->thread.pid, memory.tid))
        memory.tid = process_live_thread((pid_t)record->thread.pid);
    /* The record of the fork, which passes the runtime on, may have been lost. */
    if (!process_runtime(process, record->runtime))
        processes_scan(&model->processes, process, (pid_t)record->thread.tid);
    if (record->key)
        act_on_news(model, process, record,
                    functions_on_record(&model->functions, process, record, &memory));
    else
        NOTIFY(&model->subscribers, on_report, process, record, &memory);
}

void model_on_process(struct model *model, const struct process_record *record)
{
    struct process *process = processes_on_event(&model->processes, record);
    const struct process *previous = processes_find(&model->processes, record->previous_image);

    if (model->main_process == &model->nobody ||
        (record->event == PROCESS_EXEC && record->previous_image == model->main_process->image))
        model->main_process = process;
    target_cpu_on_event(&model->overhead.cpu, record, previous ? (pid_t)previous->pid : 0);
    NOTIFY(&model->subscribers, on_process, process, record);
    if (process == model->main_process)
        model_describe(model);
}
