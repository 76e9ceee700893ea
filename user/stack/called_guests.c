#include "stack/called_guests.h"

struct placer {
    const struct functions *functions;
    struct placed_calls *calls;
    const struct frame *next_script, *script_end;
    bool follows_loop;
    bool has_guest;
};

/* A loop that runs as a function of its own stands for the call that it is in. */
static void add_guest(struct placer *placer, const struct frame *frame,
                      const struct function *function)
{
    if (function && !*function->name)
        function = NULL;
    if (!placer->follows_loop && !(function && function->is_internal))
        array_push(&placer->calls->all, {frame, function, true});
    placer->follows_loop = function && function->role == ROLE_GUEST_LOOP;
    placer->has_guest = true;
}

static bool add_walked_guest(struct placer *placer, const struct frame *host)
{
    const struct frame *frame = placer->next_script;

    if (frame == placer->script_end || frame->stack_address != host->stack_address)
        return false;
    placer->next_script++;
    add_guest(placer, frame, functions_find(placer->functions, frame->object));
    return true;
}

static void add_host_frame(struct placer *placer, const struct frame *frame)
{
    const struct function *function =
        frame->kind == FRAME_SCRIPT ? functions_find(placer->functions, frame->object) : NULL;
    bool is_called = false;

    if (!function)
        array_push(&placer->calls->all, {frame, NULL, false});
    for (; function; function = function->inlined_into) {
        if (function->role >= ROLE_GUEST)
            add_guest(placer, frame, function);
        else if (function->role == ROLE_CALLS_GUEST && !is_called &&
                 !add_walked_guest(placer, frame))
            add_guest(placer, frame, NULL);
        else if (function->role == ROLE_PLAIN && !function->is_internal)
            array_push(&placer->calls->all, {frame, function, false});
        is_called = function->role >= ROLE_GUEST;
    }
    /* The code may have been freed before its inlined calls were read. */
    while (add_walked_guest(placer, frame))
        continue;
}

bool called_guests_place(const struct functions *functions, const struct walk *native,
                         const struct walk *script, struct placed_calls *calls)
{
    const struct frame *end = script->count ? script->frames + script->count : script->frames;
    struct placer placer = {functions, calls, script->frames, end, .has_guest = false};

    calls->all.count = 0;
    for (size_t i = 0; functions->have_guest_calls && i < native->count; i++)
        add_host_frame(&placer, &native->frames[i]);
    return placer.has_guest;
}
