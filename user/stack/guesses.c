#include "stack/guesses.h"

#include "binary/derived_rules.h"
#include "binary/stack_effect.h"

#define MAX_REMEMBERED_CALLS 16384
#define NEARBY_CODE 1024

static bool can_have_called(const struct file *file, const struct frame *caller,
                            const struct frame *callee)
{
    const struct elf_file *elf = file->copy ?: file->elf;
    bool is_same_file = callee->kind == FRAME_FILE && callee->object == caller->object;
    u32 target;

    if (!code_has_call_before(elf, caller->offset + 1, &target))
        return false;
    return !target ||
           code_reach(elf, target, is_same_file ? callee->offset : UINT32_MAX) != REACH_NEVER;
}

static bool is_plausible(const struct files *files, const struct frame *caller)
{
    const struct frame *callee = caller - 1;
    struct file *file = caller->kind == FRAME_FILE ? files_find(files, caller->object) : NULL;
    const u64 call[] = {caller->offset, callee->kind == FRAME_FILE ? callee->object : 0,
                        callee->offset / NEARBY_CODE};
    bool is_new;

    if (!file || !file->elf || (caller->flags & FRAME_SIGNAL))
        return true;
    if (table_count(&file->checked_calls) == MAX_REMEMBERED_CALLS)
        table_free(&file->checked_calls);
    file->checked_calls.value_size = sizeof(u32);

    /* A call that leads to one place is taken to lead to those near it. A failure is kept only
     * for that place. */
    u32 *failed_at = table_put(&file->checked_calls, call, sizeof(call), &is_new);

    if (is_new || (*failed_at && *failed_at != callee->offset + 1))
        *failed_at =
            can_have_called(file, caller, callee) || (!file->copy && !elf_file_is_intact(file->elf))
                ? 0
                : callee->offset + 1;
    return !*failed_at;
}

void guesses_check(const struct files *files, struct walk *native)
{
    for (size_t i = 0; i < native->count; i++) {
        struct frame *frame = &native->frames[i];

        if (i && (frame->flags & FRAME_GUESSED) && !is_plausible(files, frame)) {
            native->count = i;
            native->status = WALK_NO_UNWIND_INFO;
        }
        frame->flags &= ~FRAME_GUESSED;
    }
}
