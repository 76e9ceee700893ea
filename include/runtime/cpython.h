/* What the CPython walker needs to know about one process. */
#pragma once

#include "types.h"

/* The fields of use in a frame, a code object or a thread state lie within this much. */
#define CPYTHON_OBJECT_SIZE 256

/* How the interpreter keeps its frames. */
enum cpython_frames {
    CPYTHON_FRAME_OBJECTS, /* to 3.10: one native call of the evaluator for each frame */
    CPYTHON_ENTRY_FLAGS,   /* 3.11: a flag marks the first frame of each native call */
    CPYTHON_ENTRY_FRAMES,  /* from 3.12: each native call links in a frame on its own stack */
};

/* Offsets in bytes, named after CPython's structures. 0 also stands for "this version has no
 * such field" where a comment says "optional". */
struct cpython_offsets {
    u16 frames; /* enum cpython_frames */
    u16 runtime_interpreters;
    u16 interpreter_next;
    u16 interpreter_threads;
    u16 thread_previous;
    u16 thread_next;
    u16 thread_interpreter;
    u16 thread_id;
    u16 thread_serial; /* its field `id`, counted from thread_id */
    u16 thread_frame;  /* the frame, or with cframe_previous a _PyCFrame */
    u16 cframe_frame;
    u16 cframe_previous; /* optional */
    u16 frame_previous;
    u16 frame_code;
    u16 frame_instruction;
    u16 frame_entry;          /* is_entry, or owner */
    u16 frame_entry_owner;    /* owners from this value up mark an entry frame */
    u16 frame_bytecode_index; /* optional: free-threaded builds copy bytecode per thread */
    u16 frame_size;           /* covers the fields above */
    u16 object_type;
    u16 code_name;
    u16 code_qualified_name;
    u16 code_file;
    u16 code_first_line;
    u16 code_lines;
    u16 code_version;         /* optional */
    u16 code_bytecode_copies; /* optional */
    u16 code_size;            /* covers the fields above; from 3.11 the bytecode starts here */
    u16 bytes_length;
    u16 bytes_data;
    u16 text_length;
    u16 text_state;
    u16 text_kind_shift; /* in the state: 3 bits of kind, then compact, then ascii */
    u16 text_ascii_data;
    u16 text_compact_data;
    u16 interpreter_id;
    u16 gc_is_global; /* in 3.8, the next two count from the runtime and not the interpreter */
    u16 gc_collecting;
    u16 gc_statistics;
    u16 gc_statistics_size;  /* if it is not 72, gc_statistics has a pointer to them */
    u16 runtime_gil;         /* optional */
    u16 interpreter_gil;     /* optional: a pointer to it */
    u16 interpreter_stopper; /* optional: the thread that has stopped a free-threaded world */
};

/* Where asyncio and greenlet keep their tasks. The tracer fills it in once they are imported. */
struct cpython_tasks {
    u64 modules_searched; /* how many there were */
    u64 all;              /* these two are before 3.14: a weak set, and a dictionary by loop */
    u64 running;
    u64 current_greenlet; /* the address of one thread's pointer to it, or 0 */
    u16 task_coroutine;   /* 0 without asyncio. The awaited future is before it, the name after */
    u16 task_node;        /* these three are from 3.14 */
    u16 thread_task;
    u16 thread_tasks;
    u16 coroutine_frame; /* the frame, or before 3.11 a pointer to it */
    u16 greenlet_stack_end;
    u16 greenlet_searches;
    u16 object_size;
    u16 dict_keys;
    u16 type_flags;
};

#define CPYTHON_GREENLET_STATE 2 /* the word after a greenlet's header that points at it */
#define CPYTHON_TASK_PREFIX "Task-"
#define CPYTHON_GREENLET_PREFIX "greenlet-"

struct cpython_config {
    u64 runtime;   /* &_PyRuntime */
    u64 code_type; /* &PyCode_Type, or 0 if the binary does not export it */
    struct {
        u64 start, size;
    } evaluator[2]; /* with its cold part. Only from 3.13, which can compile */
    struct cpython_offsets offsets;
    struct cpython_tasks tasks;
};

#define CPYTHON_PLAIN_GC_STATISTICS 72
#define CPYTHON_GIL_SIZE 208
#define CPYTHON_GIL_HOLDER 8 /* followed by whether it is locked */

/* A function record's address is a code object's, unless it is one of these. */
#define CPYTHON_LABEL_GC 1
#define CPYTHON_LABEL_TASK 2
#define CPYTHON_LABEL_GREENLET 3
#define CPYTHON_LABEL_TEXT (1ULL << 62)        /* with the address of a string */
#define CPYTHON_LABEL_INTERPRETER (1ULL << 63) /* with its id */

/* Bytes per character, from a string's state. */
SHARED_INLINE u32 cpython_text_width(const struct cpython_offsets *offsets, u32 state)
{
    return (state >> (offsets->text_kind_shift & 31)) & 7;
}

/* Where the characters start, or 0 if they are not part of the object. */
SHARED_INLINE u32 cpython_text_data(const struct cpython_offsets *offsets, u32 state)
{
    u32 flags = state >> ((offsets->text_kind_shift + 3) & 31);

    if (!(flags & 1))
        return 0;
    return flags & 2 ? offsets->text_ascii_data : offsets->text_compact_data;
}

/* An integer's value from its first two words, from 3.12 on. Its digits have 30 bits. */
SHARED_INLINE u64 cpython_small_integer(u64 tag, u64 digits)
{
    return (u32)digits | (tag >> 3 > 1 ? digits >> 32 << 30 : 0);
}
