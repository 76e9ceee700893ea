#include "stack/guests.h"

static bool may_host(const struct functions *functions, const struct frame *frame)
{
    if (frame->kind != FRAME_SCRIPT)
        return false;

    const struct function *function = functions_find(functions, frame->object);

    /* One with no name could be. */
    if (!function)
        return true;
    while (function && !function->hosts_scripts)
        function = function->inlined_into;
    return function;
}

struct sample_record *guests_drop_idle(const struct functions *functions,
                                       const struct sample_record *sample, size_t size)
{
    size_t native_at = sizeof(*sample) + sample->kernel_count * sizeof(u64);

    if (!(sample->flags & SAMPLE_HAS_GUEST) || !sample->context ||
        sample->native_status != WALK_COMPLETE ||
        native_at + sample->native_count * sizeof(struct frame) > size)
        return NULL;
    for (size_t i = 0; i < sample->native_count; i++)
        if (may_host(functions, (const struct frame *)((const u8 *)sample + native_at) + i))
            return NULL;

    struct sample_record *copy = alloc_copy(sample, size);

    copy->script_count = 0;
    copy->script_status = WALK_COMPLETE;
    copy->context = copy->place.id = 0;
    return copy;
}
