/* Each version is written as its changes to the one before. */
#include "runtime/cpython/layout.h"

#include "base/alloc.h"

static const struct cpython_layout version_3_8 = {
    .walker =
        {
            .frames = CPYTHON_FRAME_OBJECTS,
            .runtime_interpreters = 32,
            .interpreter_next = 0,
            .interpreter_threads = 8,
            .thread_previous = 0,
            .thread_next = 8,
            .thread_interpreter = 16,
            .thread_frame = 24,
            .thread_id = 176,
            .thread_serial = 80,
            .frame_previous = 24,
            .frame_code = 32,
            .frame_instruction = 104,
            .object_type = 8,
            .code_first_line = 40,
            .code_file = 104,
            .code_name = 112,
            .code_qualified_name = 112,
            .code_lines = 120,
            .code_size = 128,
            .bytes_length = 16,
            .bytes_data = 32,
            .text_length = 16,
            .text_state = 32,
            .text_kind_shift = 2,
            .text_ascii_data = 48,
            .text_compact_data = 72,
            .interpreter_id = 16,
            .gc_is_global = true,
            .gc_collecting = 544,
            .gc_statistics = 472,
            .gc_statistics_size = CPYTHON_PLAIN_GC_STATISTICS,
            .runtime_gil = 1152,
        },
    .interpreter_modules = 56,
    .object_size = 16,
    .dict_keys = 32,
    .dict_values = 40,
    .type_basic_size = 32,
    .type_flags = 168,
    .type_dict_offset = 288,
    .type_cached_keys = 872,
};

/* The counts of collections, or a pointer to them, come just before the flag. */
static void place_collector(struct cpython_layout *layout, u16 collecting)
{
    bool is_plain = layout->walker.gc_statistics_size == CPYTHON_PLAIN_GC_STATISTICS;

    layout->walker.gc_collecting = collecting;
    layout->walker.gc_statistics = collecting - (is_plain ? CPYTHON_PLAIN_GC_STATISTICS : 8);
}

static void change_to_3_9(struct cpython_layout *layout)
{
    layout->walker.interpreter_id = 24;
    layout->walker.gc_is_global = false;
    place_collector(layout, 816);
    layout->walker.runtime_gil = 352;
    layout->interpreter_modules = 856;
    layout->type_cached_keys = 864;
}

static void change_to_3_10(struct cpython_layout *layout)
{
    layout->walker.frame_instruction = 96;
    layout->type_cached_keys = 872;
}

static void change_to_3_11(struct cpython_layout *layout)
{
    struct cpython_offsets *walker = &layout->walker;

    walker->frames = CPYTHON_ENTRY_FLAGS;
    walker->runtime_interpreters = 40;
    walker->interpreter_threads = 16;
    walker->thread_frame = 56;
    walker->thread_id = 152;
    walker->thread_serial = 88;
    walker->cframe_frame = 8;
    walker->cframe_previous = 16;
    walker->frame_previous = 48;
    walker->frame_instruction = 56;
    walker->frame_entry = 68;
    walker->code_first_line = 72;
    walker->code_file = 112;
    walker->code_name = 120;
    walker->code_qualified_name = 128;
    walker->code_lines = 136;
    walker->code_size = 184;
    walker->interpreter_id = 48;
    walker->runtime_gil = 360;
    place_collector(layout, 848);
    layout->interpreter_modules = 888;
}

static void change_to_3_12(struct cpython_layout *layout)
{
    struct cpython_offsets *walker = &layout->walker;

    walker->frames = CPYTHON_ENTRY_FRAMES;
    walker->interpreter_threads = 72;
    walker->thread_id = 136;
    walker->cframe_frame = 0;
    walker->cframe_previous = 8;
    walker->frame_code = 0;
    walker->frame_previous = 8;
    walker->frame_entry = 70;
    walker->frame_entry_owner = 3;
    walker->code_first_line = 68;
    walker->code_version = 92;
    walker->code_size = 192;
    walker->text_ascii_data = 40;
    walker->text_compact_data = 56;
    walker->interpreter_id = 8;
    walker->runtime_gil = 0;
    walker->interpreter_gil = 384;
    place_collector(layout, 312);
    layout->interpreter_modules = 944;
    layout->type_cached_keys = 880;
}

static void change_to_3_13(struct cpython_layout *layout)
{
    layout->walker.thread_serial = 72;
    layout->walker.cframe_previous = 0;
    layout->walker.code_size = 200;
    layout->slots =
        (struct cpython_debug_slots){5, 8, 9, 11, 23, 24, 31, 33, 35, 43, 7, 10, 14, 72};
}

static void change_to_3_14(struct cpython_layout *layout)
{
    layout->walker.frame_entry = 74;
    layout->walker.code_size = 208;
    layout->slots =
        (struct cpython_debug_slots){5, 8, 9, 12, 26, 27, 34, 36, 40, 48, 7, 11, 15, 82};
}

static void change_to_3_15(struct cpython_layout *layout)
{
    layout->type_cached_keys = 888;
    layout->walker.gc_statistics_size = layout->is_free_threaded ? 216 : 1112;
    layout->slots =
        (struct cpython_debug_slots){5, 8, 9, 12, 26, 30, 42, 44, 48, 56, 7, 11, 15, 95};
}

/* Every object's header gains an owner, a lock and a second reference count. */
static void change_to_free_threaded(struct cpython_layout *layout)
{
    struct cpython_offsets *walker = &layout->walker;
    u16 *const after_header[] = {
        &walker->object_type,     &walker->code_first_line,   &walker->code_file,
        &walker->code_name,       &walker->code_lines,        &walker->code_qualified_name,
        &walker->code_version,    &walker->code_size,         &walker->bytes_length,
        &walker->bytes_data,      &walker->text_length,       &walker->text_state,
        &walker->text_ascii_data, &walker->text_compact_data, &layout->object_size,
        &layout->dict_keys,       &layout->dict_values,       &layout->type_basic_size,
        &layout->type_flags,      &layout->type_dict_offset,  &layout->type_cached_keys,
    };

    for (size_t i = 0; i < COUNT_OF(after_header); i++)
        *after_header[i] += 16;
    walker->interpreter_stopper = layout->minor == 13 ? 10760 : layout->minor == 14 ? 10864 : 10816;
    if (layout->minor >= 14) {
        walker->frame_bytecode_index = 72;
        walker->frame_entry = 78;
        walker->code_bytecode_copies = 224;
        walker->code_size = 232;
        walker->text_kind_shift = 8;
    }
}

bool cpython_layout_for(struct cpython_layout *layout, int minor, bool is_free_threaded)
{
    static void (*const changes[CPYTHON_NEWEST_MINOR - CPYTHON_OLDEST_MINOR])(
        struct cpython_layout *) = {
        change_to_3_9,  change_to_3_10, change_to_3_11, change_to_3_12,
        change_to_3_13, change_to_3_14, change_to_3_15,
    };

    if (minor < CPYTHON_OLDEST_MINOR || minor > CPYTHON_NEWEST_MINOR)
        return false;
    *layout = version_3_8;
    layout->minor = minor;
    layout->is_free_threaded = is_free_threaded;
    for (int i = 0; i < minor - CPYTHON_OLDEST_MINOR; i++)
        changes[i](layout);
    if (is_free_threaded)
        change_to_free_threaded(layout);
    layout->walker.frame_size =
        MAX(layout->walker.frame_instruction + 8, layout->walker.frame_entry + 1);
    return true;
}

bool cpython_layout_refine(struct cpython_layout *layout, const u64 words[CPYTHON_DEBUG_WORDS])
{
    const struct cpython_debug_slots *slots = &layout->slots;
    struct cpython_offsets *walker = &layout->walker;

    walker->runtime_interpreters = words[slots->runtime_interpreters];
    walker->interpreter_next = words[slots->interpreter_next];
    walker->interpreter_threads = words[slots->interpreter_threads];
    walker->thread_frame = words[slots->thread_frame];
    walker->thread_id = words[slots->thread_id];
    layout->interpreter_modules = words[slots->interpreter_modules];
    walker->interpreter_id = words[slots->interpreter_id];
    walker->interpreter_gil = words[slots->interpreter_gil];
    place_collector(layout, words[slots->interpreter_gc] + words[slots->gc_collecting]);
    return walker->thread_frame < walker->thread_id &&
           walker->thread_id + 8 <= CPYTHON_OBJECT_SIZE &&
           walker->frame_instruction == words[slots->frame_instruction] &&
           walker->frame_entry == words[slots->frame_entry] &&
           walker->code_file == words[slots->code_file] &&
           walker->code_size == words[slots->code_size];
}
