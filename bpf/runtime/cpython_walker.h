/* Shared by the search for a CPython thread's states and the walk of their frames. */
#pragma once

#include "walk/script.h"
#include "runtime/cpython.h"

/* The search for the thread's state in one interpreter's list, which has the newest first. */
struct search {
    u64 thread;           /* the next state to look at; 0 between lists */
    u64 next_interpreter; /* whose list comes after this one */
    u64 list;             /* names this one in notes */
    u64 excluded;         /* states with a serial number up to this are known to be others' */
    u64 excludable;       /* what that can become if the search finds nothing */
    u32 steps;
    u32 is_resumed; /* it did not begin at the head */
};

struct expected_task {
    u64 object;
    u64 frame; /* of its coroutine */
};

struct walker {
    u64 frame;  /* the next to read; 0 while searching */
    u64 cframe; /* 3.11, 3.12: of the native call that runs `frame` */
    u64 thread; /* whose state has the outermost of those */
    struct search search;
    u64 awaits_entry; /* the frames so far do not end with an entry frame */
    /* 3.11 and 3.12 link in a new _PyCFrame before they fill it. Until its frames are seen to lead
     * to its caller's, this is the count of frames to go back to, plus one. */
    u64 unconfirmed;
    u64 first_frame, entry_in_register; /* of that _PyCFrame */
    /* Neighbouring frames often share their code, and more often their file. */
    u64 code, code_key, bytecode_copies;
    u64 file, file_check;
    u64 text_at, text_end, text_hash;
    u64 has_labels;
    struct expected_task tasks[2];
    u64 task_number, text_size;
    u8 task_name[16];
    u8 object[CPYTHON_OBJECT_SIZE + 8];
};

DEFINE_WALKER_TYPES(struct walker, struct cpython_config)

/* Frame objects, code objects and thread states lie far apart, and each is wanted once. Whole lines
 * of the cache would bring more cold memory, so they are read past it, into `object`. */
SHARED_INLINE bool load_object(struct walker *walker, u64 address, u64 size)
{
    opaque(size);
    return size <= CPYTHON_OBJECT_SIZE && read_target(walker->object, size, address);
}

/* Through a void pointer, or the compiler loads the field byte by byte. */
SHARED_INLINE void *field_address(struct walker *walker, u64 offset)
{
    return &walker->object[offset % CPYTHON_OBJECT_SIZE];
}

#define FIELD(type, walker, offset) (*(type *)field_address(walker, (offset) & -sizeof(type)))

/* Adds the frame that the walker points at, and moves on to its caller. */
int cpython_walk_frame(struct capture *capture, const struct cpython_config *config);

u32 cpython_text_size(const struct cpython_offsets *offsets, u64 text);
u64 cpython_hash_text(struct capture *capture, const struct cpython_offsets *offsets, u64 text);

/* The first two note the tasks that may be this thread's. cpython_label_task() labels the sample
 * with a task whose frame the walk has come to. */
int cpython_look_for_tasks(struct capture *capture, const struct cpython_config *config,
                           u64 thread);
int cpython_expect_running(struct capture *capture, const struct cpython_config *config);
int cpython_label_task(struct capture *capture, const struct cpython_config *config, u64 task);
