#include "stack/stacks.h"

#include "stack/tiers.h"

#define MAX_USER_FRAMES (MAX_NATIVE_FRAMES + MAX_SCRIPT_FRAMES)

struct builder {
    struct stacks *stacks;
    bool has_unknown_function;
    bool is_full; /* as inlined calls can make it */
    size_t size;
    const struct frame *without_line;
    size_t host_start, host_end; /* the frames of an interpreter that is compiled script code */
    u32 frames[MAX_KERNEL_FRAMES + MAX_USER_FRAMES + MAX_SCRIPT_FRAMES + 3];
};

void stacks_free(struct stacks *stacks)
{
    table_free(&stacks->frames);
    table_free(&stacks->all);
    array_free(&stacks->calls.all);
}

enum walk_status stacks_status(const struct stacks *stacks, const struct walks *walks)
{
    enum walk_status native = walks->native.status, script = walks->script.status;

    if (walks->is_too_deep)
        return WALK_TRUNCATED;
    if (stacks->choice == FRAMES_NATIVE || (walks->calls_guests && script == WALK_COMPLETE) ||
        (walks->compiled_count && !walks->script.count && script == WALK_COMPLETE))
        return native;
    return stacks->choice == FRAMES_SCRIPT || script != WALK_COMPLETE ? script : native;
}

static void add(struct builder *builder, struct stored_frame frame)
{
    if (frame.kind != FRAME_MARKER && builder->size >= MAX_KERNEL_FRAMES + MAX_USER_FRAMES)
        builder->is_full = true;
    else if (builder->size < COUNT_OF(builder->frames))
        builder->frames[builder->size++] =
            table_intern(&builder->stacks->frames, &frame, sizeof(frame), NULL);
}

static void add_marker(struct builder *builder, enum marker marker)
{
    add(builder, (struct stored_frame){.object = marker, .kind = FRAME_MARKER});
}

static void add_unknown_function(struct builder *builder)
{
    builder->has_unknown_function = true;
    add_marker(builder, MARKER_UNKNOWN_FUNCTION);
}

static void add_script_frame(struct builder *builder, const struct frame *frame,
                             const struct frame *caller)
{
    const struct function *function = functions_find(builder->stacks->functions, frame->object);

    u32 position = frame == builder->without_line ? 0 : frame->offset;

    if (!function) {
        add_unknown_function(builder);
        return;
    }
    if (runtimes[function->runtime]->name_call) {
        function = functions_as_called(builder->stacks->functions, function, frame, caller);
        position %= 1U << CALL_DETAIL_SHIFT;
    }

    const struct function *outer = caller && runtimes[function->runtime]->name_imported
                                       ? functions_find(builder->stacks->functions, caller->object)
                                       : NULL;
    u16 flags = outer && outer->is_internal ? FRAME_CALLED_INTERNALLY : 0;

    /* Without a script that has asked for it, an import would seem to be native code. */
    if (function->is_internal && !caller && runtimes[function->runtime]->name_imported)
        add(builder,
            (struct stored_frame){(u64)function, 0, FRAME_SCRIPT, FRAME_STANDS_FOR_IMPORT});
    for (; function; function = function->inlined_into) {
        if (function->is_internal || function->role >= ROLE_GUEST ||
            (function->is_stub && builder->stacks->choice == FRAMES_SCRIPT))
            continue;
        if (function->hosts_scripts) {
            builder->host_start = builder->host_end ? builder->host_start : builder->size;
            builder->host_end = builder->size + 1;
        }
        add(builder, (struct stored_frame){(u64)function, position, FRAME_SCRIPT, flags});
    }
}

/* `caller` is the next frame of the same walk, or null. */
static void add_user_frame(struct builder *builder, const struct frame *frame,
                           const struct frame *caller)
{
    if (frame->kind != FRAME_SCRIPT) {
        add(builder,
            (struct stored_frame){frame->object, frame->offset, frame->kind, frame->flags});
        return;
    }

    u64 own = hash_mix(frame->object, (u64)frame->offset << 1 | (frame == builder->without_line));
    u64 outer = caller ? hash_mix(caller->object, caller->offset) : 0;
    u64 hash = hash_mix(hash_mix(own, builder->stacks->functions->changes),
                        outer + builder->stacks->choice) |
               1;
    struct recent_frame *recent = &builder->stacks->recent[(hash >> 32) % RECENT_FRAMES];
    size_t size = builder->size;

    if (recent->hash == hash && size < MAX_KERNEL_FRAMES + MAX_USER_FRAMES) {
        builder->frames[builder->size++] = recent->id;
        return;
    }
    add_script_frame(builder, frame, caller);
    if (builder->size == size + 1 && !builder->has_unknown_function && !builder->is_full &&
        builder->host_end != builder->size)
        *recent = (struct recent_frame){hash, builder->frames[size]};
}

static bool is_in_walk(const struct walk *walk, const struct frame *frame)
{
    return ((uintptr_t)frame - (uintptr_t)walk->frames) / sizeof(*frame) < walk->count;
}

static const struct frame *script_caller(const struct walk *script, const struct frame *frame)
{
    return is_in_walk(script, frame) && is_in_walk(script, frame + 1) ? frame + 1 : NULL;
}

static bool has_several_runtimes(const struct walk *script)
{
    return script->count && script->frames[0].runtime != script->frames[script->count - 1].runtime;
}

static void add_guest_walks(struct builder *builder, const struct walks *walks)
{
    u32 outer[COUNT_OF(builder->frames)];

    for (size_t i = 0; i < walks->native.count; i++)
        add_user_frame(builder, &walks->native.frames[i], NULL);

    size_t outer_count = builder->host_end && builder->host_end < builder->size
                             ? builder->size - builder->host_end
                             : 0;

    memcpy(outer, &builder->frames[builder->size - outer_count], outer_count * sizeof(u32));
    builder->size = builder->host_end ? builder->host_start : builder->size;
    for (size_t i = 0; i < walks->script.count; i++)
        add_user_frame(builder, &walks->script.frames[i], NULL);
    outer_count = MIN(outer_count, COUNT_OF(outer) - 1 - MIN(builder->size, COUNT_OF(outer) - 1));
    memcpy(&builder->frames[builder->size], outer, outer_count * sizeof(u32));
    builder->size += outer_count;
}

static void add_placed_calls(struct builder *builder)
{
    bool has_guest = false;

    array_for_each (call, &builder->stacks->calls.all) {
        const struct function *function = call->function;

        if (!call->is_guest && builder->stacks->choice == FRAMES_SCRIPT)
            continue;
        /* A guest notes its position only at a call, so the innermost one's is out of date. */
        if (function)
            add(builder,
                (struct stored_frame){(u64)function, call->frame->offset, FRAME_SCRIPT,
                                      call->is_guest && !has_guest ? FRAME_WITHOUT_LINE : 0});
        else if (call->is_guest)
            add_unknown_function(builder);
        else
            add_user_frame(builder, call->frame, NULL);
        has_guest |= call->is_guest;
    }
}

static void add_walks(struct builder *builder, struct walks *walks)
{
    const struct walk nothing = {.status = WALK_COMPLETE};
    enum frame_choice choice = builder->stacks->choice;
    const struct frame *merged[MAX_USER_FRAMES];
    /* Only the native stack tells which runtime has called which. */
    bool needs_native = choice != FRAMES_SCRIPT || has_several_runtimes(&walks->script);

    /* All kernel frames but the first are return addresses, which lie just past their calls. */
    for (size_t i = 0; choice != FRAMES_SCRIPT && i < walks->kernel_count; i++)
        add(builder,
            (struct stored_frame){.object = walks->kernel[i] - (i > 0), .kind = FRAME_KERNEL});
    if (choice != FRAMES_SCRIPT && walks->is_kernel_cut)
        add_marker(builder, MARKER_TRUNCATED);
    if (choice != FRAMES_NATIVE && walks->calls_guests) {
        add_placed_calls(builder);
        return;
    }
    if (choice == FRAMES_MIXED && walks->script.count &&
        runtimes[walks->script.frames->runtime % RUNTIME_COUNT]->written_in) {
        add_guest_walks(builder, walks);
        return;
    }
    if (walks->script.count &&
        runtimes[walks->script.frames->runtime % RUNTIME_COUNT]->compiled_code_lags &&
        tiers_runs_compiled(builder->stacks->files, &walks->native))
        builder->without_line = walks->script.frames;
    if (choice != FRAMES_NATIVE && needs_native && walks->script.count)
        files_mark_evaluators(builder->stacks->files, &walks->native);

    if (choice == FRAMES_SCRIPT && walks->native.count &&
        (walks->native.frames[0].flags & FRAME_CALLED))
        add_user_frame(builder, &walks->native.frames[0], NULL);
    for (size_t i = 0; choice == FRAMES_SCRIPT && walks->compiled_count && !walks->script.count &&
                       i < walks->native.count;
         i++)
        if (walks->native.frames[i].kind == FRAME_SCRIPT)
            add_user_frame(builder, &walks->native.frames[i], NULL);

    size_t count = merge_stacks(needs_native ? &walks->native : &nothing,
                                choice == FRAMES_NATIVE ? &nothing : &walks->script, merged);

    for (size_t i = 0; i < count; i++)
        if (choice != FRAMES_SCRIPT || is_in_walk(&walks->script, merged[i]))
            add_user_frame(builder, merged[i], script_caller(&walks->script, merged[i]));
}

static void begin(struct builder *builder, struct stacks *stacks)
{
    builder->stacks = stacks;
    builder->has_unknown_function = builder->is_full = false;
    builder->host_end = 0;
    builder->without_line = NULL;
    builder->size = 0;
}

static u32 finish(struct builder *builder, enum walk_status status)
{
    struct stacks *stacks = builder->stacks;

    if (builder->is_full)
        status = WALK_TRUNCATED;
    if (status != WALK_COMPLETE)
        add_marker(builder, status == WALK_TRUNCATED || status == WALK_TIMED_OUT
                                ? MARKER_TRUNCATED
                                : MARKER_UNWIND_FAILED);
    if (!builder->size)
        add_marker(builder, stacks->choice == FRAMES_SCRIPT ? MARKER_NO_SCRIPT : MARKER_NO_STACK);
    stacks->unknown_functions += builder->has_unknown_function;
    return table_intern(&stacks->all, builder->frames, builder->size * sizeof(u32), NULL);
}

u32 stacks_intern(struct stacks *stacks, struct walks *walks)
{
    walks->calls_guests =
        called_guests_place(stacks->functions, &walks->native, &walks->script, &stacks->calls);

    enum walk_status status = stacks_status(stacks, walks);
    struct builder builder;

    begin(&builder, stacks);
    add_walks(&builder, walks);
    walks->is_too_deep = builder.is_full;
    /* The native stack is all there is, and it may well be whole. */
    if (status >= WALK_NOT_ATTACHED && stacks->choice == FRAMES_MIXED) {
        add_marker(&builder, MARKER_UNKNOWN_SCRIPT);
        status = walks->native.status;
    }
    return finish(&builder, status);
}

/* One place is left for a marker. */
static void add_stack(struct builder *builder, u32 stack)
{
    size_t count, room = COUNT_OF(builder->frames) - 1 - builder->size;
    const u32 *frames = stacks_frames(builder->stacks, stack, &count);

    memcpy(&builder->frames[builder->size], frames, MIN(count, room) * sizeof(u32));
    builder->size += MIN(count, room);
    builder->is_full |= count > room;
}

u32 stacks_join(struct stacks *stacks, u32 inner, u32 outer)
{
    struct builder builder;

    begin(&builder, stacks);
    add_stack(&builder, inner);
    add_stack(&builder, outer);
    return finish(&builder, WALK_COMPLETE);
}

u32 stacks_extend(struct stacks *stacks, const u64 *functions, size_t count, u32 base,
                  enum walk_status status)
{
    struct builder builder;

    begin(&builder, stacks);
    for (size_t i = 0; i < MIN(count, MAX_SCRIPT_FRAMES); i++)
        add_user_frame(&builder, &(struct frame){.object = functions[i], .kind = FRAME_SCRIPT},
                       NULL);
    if (base != TABLE_NONE)
        add_stack(&builder, base);
    return finish(&builder, status);
}

u32 stacks_marker(struct stacks *stacks, enum marker marker)
{
    struct builder builder;

    begin(&builder, stacks);
    add_marker(&builder, marker);
    return finish(&builder, WALK_COMPLETE);
}
