/* What the place of a native frame in an interpreter's file tells of it. */
#include "model/files.h"

static u8 flag_at(const struct interpreter *interpreter, u32 offset)
{
    for (size_t i = 0; interpreter && !interpreter->refusal && i < interpreter->code_count; i++)
        if (offset - interpreter->code[i].range.offset < interpreter->code[i].range.size)
            return interpreter->code[i].flag;
    return 0;
}

u8 files_find_phase(const struct files *files, const struct walk *native)
{
    const struct file *file = NULL;

    for (const struct frame *frame = native->frames; frame < native->frames + native->count;
         frame++) {
        if (frame->kind != FRAME_FILE || !frame->runtime)
            continue;
        if (!file || file->key != frame->object)
            file = files_find(files, frame->object);
        if (!file || frame->offset < file->phases_start || frame->offset >= file->phases_end)
            continue;
        for (int runtime = 0; runtime < RUNTIME_COUNT; runtime++)
            if (flag_at(file->interpreters[runtime], frame->offset) >= FRAME_COLLECTOR)
                return flag_at(file->interpreters[runtime], frame->offset);
    }
    return 0;
}

runtime_mask files_mark_evaluators(const struct files *files, struct walk *native)
{
    const struct file *file = NULL;
    runtime_mask found = 0;

    for (struct frame *frame = native->frames; frame < native->frames + native->count; frame++) {
        if (frame->kind != FRAME_FILE)
            continue;
        if (!file || file->key != frame->object)
            file = files_find(files, frame->object);
        for (u32 left = file ? file->readable_runtimes : 0; left; left &= left - 1) {
            int runtime = __builtin_ctz(left);
            u8 flag = flag_at(file->interpreters[runtime], frame->offset);

            frame->flags |= flag < FRAME_COLLECTOR ? flag : 0;
            if (flag == FRAME_EVALUATOR) {
                frame->runtime = 1U << runtime;
                found |= 1U << runtime;
            }
        }
    }
    return found;
}

runtime_mask files_find_running(const struct files *files, struct walk *native)
{
    runtime_mask passed = 0, found = files_mark_evaluators(files, native);

    for (const struct frame *frame = native->frames; frame < native->frames + native->count;
         frame++)
        passed |= frame->kind == FRAME_FILE ? frame->runtime : 0;
    for (int runtime = 0; runtime < RUNTIME_COUNT; runtime++)
        found |= passed & runtimes[runtime]->has_no_evaluator << runtime;
    return found;
}
