/* Unwind rules for Go's functions: from the sizes of their frames, and from the code of the few
 * that move to another stack. */
#pragma once

#include "binary/cfi.h"
#include "binary/go_table.h"

/* How a thread leads to the goroutine that it runs. */
struct go_thread_layout {
    bool is_known;
    s16 thread_local;      /* where the pointer to its current `g` is, from the thread pointer */
    u32 thread_local_slot; /* in a library, the address of the word where the loader puts that,
                              counted from the same base as the offsets of code */
    s16 user_goroutine;    /* the offset of `curg` in an `m` */
};

struct go_thread_layout go_find_thread_layout(const struct go_table *table);

/* From the stack pointer, and from the frame pointer. A frame is whole once it has saved that. */
struct unwind_rule go_frame_rule(s32 frame_size, bool is_whole);
struct unwind_rule go_frame_pointer_rule(s32 frame_size);

/* As cfi_run(). Returns the size of its code, without the padding after it. */
u32 go_rules(const struct go_table *table, struct go_thread_layout layout,
             const struct go_function *function, cfi_row_fn *emit, void *context);
