#include "stack/naming.h"

#include "model/native_names.h"

#define HIDDEN UINT32_MAX

struct named_frame {
    u32 location;
    u32 beside_scripts; /* the location without dispatch functions, or HIDDEN */
    bool is_named;
    bool is_script;
    bool is_unnamed_interpreter;
    bool is_hidden;
    bool is_wrapper; /* it is left out when it calls a function of its own name */
};

struct frame_in_file {
    struct file *file;
    u64 rank;
    u32 id;
};

struct naming {
    const struct stacks *stacks;
    struct profile *profile;
    ARRAY(struct named_frame) frames;
    const struct file *program;
    struct table mappings; /* from a file's key to its mapping in the profile */
    bool keeps_files_open;
    ARRAY(struct frame_in_file) wanted;
    u32 kernel_mapping;
    ARRAY(u32) locations;
};

static const struct stored_frame *stored(const struct naming *naming, u32 id)
{
    return table_key(&naming->stacks->frames, id, NULL);
}

static u32 locate_script(struct profile *profile, const struct stored_frame *frame)
{
    const struct function *function = (const void *)frame->object;
    SCOPED struct buffer imported = {0};

    if (frame->flags & FRAME_CALLED_INTERNALLY)
        runtimes[function->runtime]->name_imported(function->name, function->file, &imported);

    struct profile_function named = {
        .name =
            profile_add_string(profile, imported.size ? buffer_text(&imported) : function->name),
        .file = profile_add_string(profile, function->file),
        .first_line = function->first_line,
        .kind = function->is_native || function->is_stub ? FUNCTION_NATIVE
                : function->is_marker                    ? FUNCTION_MARKER
                                                         : FUNCTION_SCRIPT,
    };
    struct profile_line line = {
        .function = profile_add_function(profile, &named),
        .line = frame->flags & FRAME_WITHOUT_LINE
                    ? 0
                    : runtimes[function->runtime]->line(function->lines, function->lines_size,
                                                        function->first_line, frame->offset),
    };

    return profile_add_location(profile, PROFILE_NO_MAPPING, 0, &line, 1);
}

static u32 locate_kernel(struct naming *naming, u64 address)
{
    SCOPED char *symbol = kernel_symbol(naming->stacks->files->kernel, address);
    u32 function = native_names_kernel_function(naming->profile, symbol);

    if (naming->kernel_mapping == PROFILE_NO_MAPPING) {
        naming->kernel_mapping = naming->profile->mappings.count;
        array_push(&naming->profile->mappings,
                   {.end = 1, .file = profile_function(naming->profile, function)->binary});
    }
    /* No address: the profile's owner may not be meant to know where the kernel is. */
    return profile_add_location(naming->profile, naming->kernel_mapping, 0,
                                &(struct profile_line){.function = function}, 1);
}

/* For every frame but those in a known file. */
static u32 locate(struct naming *naming, const struct stored_frame *frame)
{
    static const char *const markers[] = {
        [MARKER_TRUNCATED] = "[truncated]",
        [MARKER_UNWIND_FAILED] = "[unwind failed]",
        [MARKER_UNKNOWN_FUNCTION] = "[unknown function]",
        [MARKER_UNKNOWN_SCRIPT] = "[unknown script]",
        [MARKER_NO_SCRIPT] = "[no script]",
        [MARKER_NO_STACK] = "[no stack]",
        [MARKER_WAKING] = "[waking up]",
        [MARKER_UNKNOWN_STACK] = "[unknown stack]",
        [MARKER_BEFORE_ATTACH] = "[before attach]",
        [MARKER_NOT_SAMPLED] = "[between ticks]",
        [MARKER_BETWEEN_WINDOWS] = "[between windows]",
        [MARKER_EXEC] = "[exec]",
        [MARKER_INHERITED] = "[inherited]",
        [MARKER_RUNNING] = "[running]",
    };

    switch (frame->kind) {
    case FRAME_SCRIPT:
        if (frame->flags & FRAME_STANDS_FOR_IMPORT)
            return profile_add_marker(naming->profile, "[import]");
        return locate_script(naming->profile, frame);
    case FRAME_KERNEL:
        return locate_kernel(naming, frame->object);
    case FRAME_MARKER:
        return profile_add_marker(naming->profile, markers[frame->object]);
    case FRAME_ANONYMOUS:
        return profile_add_marker(naming->profile, "[anonymous code]");
    default:
        return profile_add_marker(naming->profile, "[unknown file]");
    }
}

static u32 without_dispatch(struct profile *profile, u32 id, const struct runtime_ops *runtime)
{
    const struct profile_location *location = profile_location(profile, id);
    struct profile_line kept[MAX_INLINE_DEPTH];
    size_t count = 0;

    for (size_t i = 0; i < location->line_count; i++) {
        u32 name = profile_function(profile, location->lines[i].function)->name;

        if (!runtime_is_dispatch(runtime, profile_string(profile, name)))
            kept[count++] = location->lines[i];
    }
    return count ? profile_add_location(profile, location->mapping, location->address, kept, count)
                 : HIDDEN;
}

static u32 mapping_of(struct naming *naming, const struct file *file)
{
    bool is_new;
    u32 *mapping = table_put(&naming->mappings, &file->key, sizeof(file->key), &is_new);

    if (is_new)
        *mapping = native_names_add_mapping(naming->profile, file);
    return *mapping;
}

static void name_in_file(struct naming *naming, struct file *file, u32 id)
{
    const struct stored_frame *frame = stored(naming, id);
    struct named_frame *named = &naming->frames.items[id];
    struct name_facts facts;

    named->location = native_names_locate(naming->profile, mapping_of(naming, file), file,
                                          frame->offset, frame->flags, &facts);
    named->is_wrapper = facts.is_wrapper;
    named->is_hidden = facts.is_hidden;
    if (frame->flags & FRAME_CALLED) {
        named->beside_scripts = named->location;
        return;
    }
    named->beside_scripts =
        frame->flags & (FRAME_EVALUATOR | FRAME_DISPATCH) ? HIDDEN : named->location;
    for (int runtime = 0; runtime < RUNTIME_COUNT && named->beside_scripts != HIDDEN; runtime++) {
        if (!file->interpreters[runtime] || !runtimes[runtime]->dispatch)
            continue;
        named->is_unnamed_interpreter = !facts.has_name;
        named->beside_scripts =
            without_dispatch(naming->profile, named->beside_scripts, runtimes[runtime]);
    }
}

static void name_without_file(struct naming *naming, u32 id)
{
    const struct stored_frame *frame = stored(naming, id);
    struct named_frame *named = &naming->frames.items[id];

    named->location = locate(naming, frame);
    named->beside_scripts =
        frame->flags & (FRAME_EVALUATOR | FRAME_DISPATCH) ? HIDDEN : named->location;
}

static int by_file(const void *left, const void *right)
{
    const struct frame_in_file *a = left, *b = right;

    return ORDER(a->rank, b->rank) ?: ORDER(a->id, b->id);
}

void naming_want(struct naming *naming, u32 stack)
{
    const struct files *files = naming->stacks->files;
    size_t count;
    const u32 *frames = stacks_frames(naming->stacks, stack, &count);

    while (naming->frames.count < table_count(&naming->stacks->frames))
        array_push(&naming->frames, {0});
    for (const u32 *id = frames; id < frames + count; id++) {
        struct named_frame *named = &naming->frames.items[*id];

        if (named->is_named)
            continue;

        const struct stored_frame *frame = stored(naming, *id);
        u32 index = frame->kind == FRAME_FILE
                        ? table_find(&files->by_key, &frame->object, sizeof(frame->object))
                        : TABLE_NONE;
        struct file *file = index == TABLE_NONE ? NULL : table_value(&files->by_key, index);

        named->is_named = true;
        named->is_script =
            frame->kind == FRAME_SCRIPT && !((const struct function *)frame->object)->is_stub;
        array_push(&naming->wanted,
                   {file, file && file == naming->program ? 0 : (u64)index + 1, *id});
    }
}

/* One file at a time, so that only one file's symbols and DWARF need be in memory. */
void naming_name_wanted(struct naming *naming)
{
    if (naming->program && !naming->profile->mappings.count)
        mapping_of(naming, naming->program);
    array_sort(&naming->wanted, by_file);
    array_for_each (frame, &naming->wanted) {
        size_t index = frame - naming->wanted.items;

        if (!frame->file) {
            name_without_file(naming, frame->id);
            continue;
        }
        if (!index || frame[-1].file != frame->file)
            files_open_names(naming->stacks->files, frame->file);
        name_in_file(naming, frame->file, frame->id);
        if (!naming->keeps_files_open &&
            (index + 1 == naming->wanted.count || frame[1].file != frame->file))
            file_names_close(&frame->file->names);
    }
    array_free(&naming->wanted);
}

struct naming *naming_new(const struct stacks *stacks, const struct file *program,
                          struct profile *profile, bool keeps_files_open)
{
    struct naming *naming = alloc_zeroed(sizeof(*naming));

    *naming = (struct naming){.stacks = stacks,
                              .profile = profile,
                              .program = program,
                              .mappings = TABLE_OF(u32),
                              .keeps_files_open = keeps_files_open,
                              .kernel_mapping = PROFILE_NO_MAPPING};
    return naming;
}

void naming_free(struct naming *naming)
{
    table_free(&naming->mappings);
    array_free(&naming->locations);
    array_free(&naming->frames);
    free(naming);
}

static u32 name_at(const struct naming *naming, u32 id)
{
    const struct profile_location *location = profile_location(naming->profile, id);

    return profile_function(naming->profile, location->lines[location->line_count - 1].function)
        ->name;
}

void naming_name_stack(struct naming *naming, u32 stack, struct profile_sample *sample)
{
    size_t count, first_script = 0;
    const u32 *frames = stacks_frames(naming->stacks, stack, &count);

    while (first_script < count && !naming->frames.items[frames[first_script]].is_script)
        first_script++;
    naming->locations.count = 0;
    for (size_t i = 0; i < count; i++) {
        const struct named_frame *frame = &naming->frames.items[frames[i]];
        bool is_root = i + 1 == count;

        if (frame->is_hidden && !is_root)
            continue;
        if (frame->is_wrapper && i &&
            name_at(naming, frame->location) ==
                name_at(naming, naming->frames.items[frames[i - 1]].location))
            continue;
        if (first_script == count || is_root)
            array_push(&naming->locations, frame->location);
        /* In a stripped interpreter, what calls a script frame is taken to be dispatch. */
        else if (frame->beside_scripts != HIDDEN &&
                 !(frame->is_unnamed_interpreter && i > first_script))
            array_push(&naming->locations, frame->beside_scripts);
    }
    sample->locations = naming->locations.items;
    sample->location_count = naming->locations.count;
}
