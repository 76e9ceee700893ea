#include "collect/stacks.h"

#define MAX_USER_FRAMES (MAX_NATIVE_FRAMES + MAX_SCRIPT_FRAMES)

struct builder {
    struct stacks *stacks;
    bool has_unknown_function;
    size_t size;
    u32 key[1 + MAX_KERNEL_FRAMES + MAX_USER_FRAMES + 1];
};

void stacks_init(struct stacks *stacks, enum frame_choice choice, const struct files *files,
                 const struct functions *functions)
{
    *stacks = (struct stacks){
        .choice = choice, .files = files, .functions = functions, .counts = TABLE_OF(u64)};
}

void stacks_free(struct stacks *stacks)
{
    table_free(&stacks->frames);
    table_free(&stacks->counts);
}

enum walk_status stacks_status(const struct stacks *stacks, const struct walks *walks)
{
    enum walk_status native = walks->native.status, script = walks->script.status;

    if (stacks->choice == FRAMES_NATIVE)
        return native;
    return stacks->choice == FRAMES_SCRIPT || script != WALK_COMPLETE ? script : native;
}

static void add(struct builder *builder, struct stored_frame frame)
{
    builder->key[builder->size++] =
        table_intern(&builder->stacks->frames, &frame, sizeof(frame), NULL);
}

static void add_marker(struct builder *builder, enum marker marker)
{
    add(builder, (struct stored_frame){.object = marker, .kind = FRAME_MARKER});
}

static void add_user_frame(struct builder *builder, const struct frame *frame)
{
    if (frame->kind != FRAME_SCRIPT) {
        add(builder,
            (struct stored_frame){frame->object, frame->offset, frame->kind, frame->flags});
        return;
    }

    const struct function *function = functions_find(builder->stacks->functions, frame->object);

    builder->has_unknown_function |= !function;
    if (!function)
        add_marker(builder, MARKER_UNKNOWN_FUNCTION);
    else if (!function->is_internal)
        add(builder, (struct stored_frame){(u64)function, frame->offset, FRAME_SCRIPT, 0});
}

static void add_walks(struct builder *builder, struct walks *walks)
{
    const struct walk nothing = {.status = WALK_COMPLETE};
    enum frame_choice choice = builder->stacks->choice;
    const struct frame *merged[MAX_USER_FRAMES];

    /* All but the first are return addresses. */
    for (size_t i = 0; choice != FRAMES_SCRIPT && i < walks->kernel_count; i++)
        add(builder,
            (struct stored_frame){.object = walks->kernel[i] - (i > 0), .kind = FRAME_KERNEL});
    if (choice == FRAMES_MIXED && walks->script.count)
        files_mark_evaluators(builder->stacks->files, &walks->native);

    size_t count = merge_stacks(choice == FRAMES_SCRIPT ? &nothing : &walks->native,
                                choice == FRAMES_NATIVE ? &nothing : &walks->script, merged);

    for (size_t i = 0; i < count; i++)
        add_user_frame(builder, merged[i]);
}

u32 stacks_intern(struct stacks *stacks, u32 thread, struct walks *walks)
{
    enum walk_status status = stacks_status(stacks, walks);
    struct builder builder;

    builder.stacks = stacks;
    builder.has_unknown_function = false;
    builder.key[0] = thread;
    builder.size = 1;
    add_walks(&builder, walks);
    /* Before a runtime is attached, the native stack is all there is, and it may well be whole. */
    if (status == WALK_NOT_ATTACHED && stacks->choice == FRAMES_MIXED)
        status = walks->native.status;
    if (status != WALK_COMPLETE)
        add_marker(&builder, status == WALK_TRUNCATED ? MARKER_TRUNCATED : MARKER_UNWIND_FAILED);
    if (builder.size == 1)
        add_marker(&builder, stacks->choice == FRAMES_SCRIPT ? MARKER_NO_SCRIPT : MARKER_NO_STACK);
    stacks->unknown_functions += builder.has_unknown_function;
    return table_intern(&stacks->counts, builder.key, builder.size * sizeof(u32), NULL);
}
