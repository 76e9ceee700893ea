#include "collect/naming.h"

#include "collect/native_names.h"

#define HIDDEN UINT32_MAX

struct named_frame {
    u32 location;
    u32 beside_scripts; /* the location without dispatch functions, or HIDDEN */
    bool is_script;
    bool is_unnamed_interpreter;
};

struct naming {
    const struct stacks *stacks;
    struct profile *profile;
    struct named_frame *frames;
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
    struct profile_function named = {
        .name = profile_add_string(profile, function->name),
        .file = profile_add_string(profile, function->file),
        .first_line = function->first_line,
        .kind = function->is_native ? FUNCTION_NATIVE : FUNCTION_SCRIPT,
    };
    struct profile_line line = {
        .function = profile_add_function(profile, &named),
        .line = runtimes[function->runtime]->line(function->lines, function->lines_size,
                                                  function->first_line, frame->offset),
    };

    return profile_add_location(profile, PROFILE_NO_MAPPING, 0, &line, 1);
}

static u32 locate_kernel(struct naming *naming, u64 address)
{
    char *symbol = kernel_symbol(naming->stacks->files->kernel, address);
    u32 function = native_names_kernel_function(naming->profile, symbol);

    free(symbol);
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
        [MARKER_NO_SCRIPT] = "[no script]",
        [MARKER_NO_STACK] = "[no stack]",
        [MARKER_UNKNOWN_STACK] = "[unknown stack]",
        [MARKER_BEFORE_ATTACH] = "[before attach]",
        [MARKER_EXEC] = "[exec]",
        [MARKER_INHERITED] = "[inherited]",
    };

    switch (frame->kind) {
    case FRAME_SCRIPT:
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

        if (!runtime->is_dispatch(profile_string(profile, name)))
            kept[count++] = location->lines[i];
    }
    return count ? profile_add_location(profile, location->mapping, location->address, kept, count)
                 : HIDDEN;
}

static void name_in_file(struct naming *naming, struct native_names *names, const struct file *file,
                         u32 id)
{
    const struct stored_frame *frame = stored(naming, id);
    struct named_frame *named = &naming->frames[id];
    bool has_name;

    named->location = native_names_locate(names, frame->offset, frame->flags, &has_name);
    if (frame->flags & FRAME_CALLED) {
        named->beside_scripts = named->location;
        return;
    }
    named->beside_scripts = frame->flags & FRAME_EVALUATOR ? HIDDEN : named->location;
    for (int runtime = 0; runtime < RUNTIME_COUNT && named->beside_scripts != HIDDEN; runtime++) {
        if (!file->interpreters[runtime] || !runtimes[runtime]->is_dispatch)
            continue;
        named->is_unnamed_interpreter = !has_name;
        named->beside_scripts =
            without_dispatch(naming->profile, named->beside_scripts, runtimes[runtime]);
    }
}

struct frame_in_file {
    const struct file *file;
    u32 rank;
    u32 id;
};

static int by_file(const void *left, const void *right)
{
    const struct frame_in_file *a = left, *b = right;

    return ORDER(a->rank, b->rank) ?: ORDER(a->id, b->id);
}

/* One file at a time, so that only one file's symbols and DWARF are in memory. */
static void name_all(struct naming *naming, const struct file *program, const bool *is_used)
{
    const struct files *files = naming->stacks->files;
    ARRAY(struct frame_in_file) pending = {0};
    const struct file *file = program;
    struct native_names *names = file ? native_names_open(file, naming->profile) : NULL;

    for (u32 id = 0; id < table_count(&naming->stacks->frames); id++) {
        if (!is_used[id])
            continue;

        const struct stored_frame *frame = stored(naming, id);
        u32 index = frame->kind == FRAME_FILE
                        ? table_find(&files->by_key, &frame->object, sizeof(frame->object))
                        : TABLE_NONE;

        if (index != TABLE_NONE) {
            const struct file *found = table_value(&files->by_key, index);

            array_push(&pending, {found, found == program ? 0 : index + 1, id});
            continue;
        }
        naming->frames[id].location = naming->frames[id].beside_scripts = locate(naming, frame);
        naming->frames[id].is_script = frame->kind == FRAME_SCRIPT;
    }
    array_sort(&pending, by_file);

    array_for_each (frame, &pending) {
        if (!file || frame->file != file) {
            native_names_close(names);
            file = frame->file;
            names = native_names_open(file, naming->profile);
        }
        name_in_file(naming, names, file, frame->id);
    }
    native_names_close(names);
    array_free(&pending);
}

struct naming *naming_new(const struct stacks *stacks, const bool *is_used,
                          const struct file *program, struct profile *profile)
{
    struct naming *naming = alloc_zeroed(sizeof(*naming));

    naming->kernel_mapping = PROFILE_NO_MAPPING;
    naming->stacks = stacks;
    naming->profile = profile;
    naming->frames = alloc_zeroed(table_count(&stacks->frames) * sizeof(*naming->frames));
    name_all(naming, program, is_used);
    return naming;
}

void naming_free(struct naming *naming)
{
    array_free(&naming->locations);
    free(naming->frames);
    free(naming);
}

void naming_name_stack(struct naming *naming, const u32 *frames, size_t count,
                       struct profile_sample *sample)
{
    size_t first_script = 0;

    while (first_script < count && !naming->frames[frames[first_script]].is_script)
        first_script++;
    naming->locations.count = 0;
    for (size_t i = 0; i < count; i++) {
        const struct named_frame *frame = &naming->frames[frames[i]];
        bool is_root = i + 1 == count;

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
