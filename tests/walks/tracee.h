/* A thread that ptrace has stopped, walked as the tracer walks a sleeping one. */
#pragma once

#include "base/clock.h"
#include "stack/engine.h"
#include "stack/process_world.h"

#include <err.h>
#include <jansson.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>

#define STAT_FIRST_STACK_POINTER 28

struct tracee {
    struct model model;
    struct engine engine;
    struct process *process;
    struct process_world world;
    struct host_walker *walker;
    struct stopped_thread thread;
    struct user_regs_struct regs;
};

static void tracee_open(struct tracee *tracee, pid_t pid)
{
    struct kernel *kernel = kernel_open(&(struct kernel_options){
        .frequency = 1, .features.script_frames = true, .max_walk_ns = NS_PER_SECOND});

    if (!kernel)
        exit(1);
    model_init(&tracee->model, kernel, 100);
    engine_init(&tracee->engine, &tracee->model, FRAMES_SCRIPT);
    if (!(tracee->process = model_add_process(&tracee->model, pid, 0, true)))
        exit(1);
    process_world_init(&tracee->world, &tracee->model.files, engine_take_record, &tracee->engine);
    tracee->world.process = tracee->process;
    tracee->walker = host_walker_new(&tracee->world.world);
    tracee->thread = (struct stopped_thread){
        {tracee->process->image, .pid = pid},
        .start.first_stack_pointer = process_stat_field(pid, STAT_FIRST_STACK_POINTER),
        .status = WALK_CONTINUE,
    };
}

/* Returns the signal that the thread must get when it goes on, or 0. */
static int tracee_await_stop(struct tracee *tracee)
{
    pid_t tid = (pid_t)tracee->thread.key.tid;
    const struct user_regs_struct *r = &tracee->regs;
    int status;

    if (waitpid(tid, &status, __WALL) != tid || !WIFSTOPPED(status) ||
        ptrace(PTRACE_GETREGS, tid, NULL, &tracee->regs))
        errx(1, "the thread has gone");
    tracee->thread.thread_pointer = r->fs_base;
    tracee->thread.start.registers = (struct registers){
        {r->rax, r->rdx, r->rcx, r->rbx, r->rsi, r->rdi, r->rbp, r->rsp, r->r8, r->r9, r->r10,
         r->r11, r->r12, r->r13, r->r14, r->r15},
        r->rip,
        .interrupted = true,
    };
    return WSTOPSIG(status) == SIGTRAP ? 0 : WSTOPSIG(status);
}

/* Returns as tracee_await_stop(). */
static int tracee_stop(struct tracee *tracee, pid_t tid)
{
    if (ptrace(PTRACE_SEIZE, tid, NULL, NULL) || ptrace(PTRACE_INTERRUPT, tid, NULL, NULL))
        err(1, "ptrace");
    tracee->thread.key.tid = tracee->world.memory.tid = tid;
    return tracee_await_stop(tracee);
}

static const struct sample_record *tracee_walk(struct tracee *tracee)
{
    size_t size;

    if (!process_module_at(tracee->process, tracee->regs.rip))
        processes_scan(&tracee->model.processes, tracee->process, tracee->world.memory.tid);

    const struct sample_record *sample = host_walk(tracee->walker, &tracee->thread, &size);

    engine_take_record(&tracee->engine, sample, size);
    return sample;
}

/* From the root on. Each is a name, a file, a first line and a line; a marker is null. */
static inline json_t *script_frames(struct engine *engine, const struct sample_record *sample)
{
    struct trace trace = traces_get(&engine->traces, engine_find_trace(engine, sample->key));
    size_t count;
    const u32 *ids = stacks_frames(&engine->stacks, trace.stack, &count);
    json_t *frames = json_array();

    while (count--) {
        const struct stored_frame *frame = table_key(&engine->stacks.frames, ids[count], NULL);
        const struct function *function = (const struct function *)frame->object;

        if (frame->kind == FRAME_SCRIPT)
            json_array_append_new(
                frames,
                json_pack("[ssii]", function->name, function->file, function->first_line,
                          runtimes[function->runtime]->line(function->lines, function->lines_size,
                                                            function->first_line, frame->offset)));
        else if (frame->object != MARKER_NO_SCRIPT || sample->native_status != WALK_COMPLETE)
            json_array_append_new(frames, json_null());
    }
    return frames;
}
