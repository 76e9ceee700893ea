/* Where each version of CPython keeps what the tracer reads. A test compares every number here
 * with that version's own headers. */
#pragma once

#include "runtime/cpython.h"

#define CPYTHON_OLDEST_MINOR 8
#define CPYTHON_NEWEST_MINOR 15

/* From 3.13, _PyRuntime starts with _Py_DebugOffsets. These say which of its words give the
 * offsets that a patch release may move, and the ones that confirm the rest. */
struct cpython_debug_slots {
    u8 runtime_interpreters;
    u8 interpreter_next;
    u8 interpreter_threads;
    u8 interpreter_modules;
    u8 thread_frame;
    u8 thread_id;
    u8 frame_instruction;
    u8 frame_entry;
    u8 code_file;
    u8 code_size;
    u8 interpreter_id;
    u8 interpreter_gc;
    u8 interpreter_gil;
    u8 gc_collecting;
};

#define CPYTHON_DEBUG_WORDS 96

struct cpython_layout {
    u8 minor;
    bool is_free_threaded;
    struct cpython_offsets walker;
    u16 interpreter_modules;
    u16 object_size;
    u16 dict_keys;
    u16 dict_values;
    u16 type_dict_offset;
    u16 type_basic_size;
    u16 type_flags;
    u16 type_cached_keys;
    struct cpython_debug_slots slots;
};

/* False for a version that is not known. */
bool cpython_layout_for(struct cpython_layout *layout, int minor, bool is_free_threaded);

/* Takes the offsets that the binary gives itself. False if they contradict the known ones. */
bool cpython_layout_refine(struct cpython_layout *layout, const u64 words[CPYTHON_DEBUG_WORDS]);
