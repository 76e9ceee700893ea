/* Where Ruby keeps things. What differs between versions is in user/runtime/ruby/detect.c. */
#pragma once

#include "record.h"

#define RUBY_VM_RACTORS 8
#define RUBY_VM_MAIN_RACTOR 32
#define RUBY_VM_MAIN_THREAD 40
#define RUBY_VM_LOCK_OWNER 88
#define RUBY_RACTOR_ID 8
#define RUBY_MAIN_RACTOR_ID 1
/* These lie at fixed distances before a ractor's link in the list. */
#define RUBY_RUNNING_BEFORE_LINK 48
#define RUBY_MAIN_BEFORE_LINK 40
#define RUBY_NAME_BEFORE_LINK 24
#define RUBY_LINK_PREVIOUS 8
#define RUBY_THREAD_RACTOR 24
#define RUBY_THREAD_VM 32
#define RUBY_THREAD_NATIVE 40  /* from 3.2 */
#define RUBY_NATIVE_RUNNING 32 /* from 3.3 */
#define RUBY_FIBER_STACK_SIZE 8
#define RUBY_FIBER_FRAME 16
#define RUBY_FIBER_THREAD 48
#define RUBY_FRAME_CODE 16
#define RUBY_FRAME_ENVIRONMENT 32
#define RUBY_CODE_BODY 16
#define RUBY_BODY_SIZE 4
#define RUBY_BODY_INSTRUCTIONS 8
#define RUBY_BODY_PATH 64
#define RUBY_BODY_BASE_LABEL 72
#define RUBY_BODY_LABEL 80
#define RUBY_BODY_FIRST_LINE 88
#define RUBY_BODY_COPY_SIZE 152
#define RUBY_COUNT_AFTER_ENTRIES 16
#define RUBY_INDEX_AFTER_ENTRIES 24
#define RUBY_ENTRY_SIZE 12
#define RUBY_METHOD_DEFINITION 16
#define RUBY_METHOD_OWNER 32
#define RUBY_DEFINITION_CODE 8
#define RUBY_DEFINITION_NAME 32
#define RUBY_DEFINITION_SERIAL 40
#define RUBY_OBJECT_SIZE 40
#define RUBY_MAX_TEXT 1024

enum ruby_type {
    RUBY_TYPE_CLASS = 2,
    RUBY_TYPE_MODULE = 3,
    RUBY_TYPE_STRING = 5,
    RUBY_TYPE_ARRAY = 7,
    RUBY_TYPE_MASK = 31,
};

/* Set in an array that holds its items, and in a string that does not hold its text. */
#define RUBY_FLAG_EMBEDDING (1 << 13)

/* What a record's address can be, other than the body of a piece of code. */
#define RUBY_LABEL_C_METHOD 1
#define RUBY_LABEL_MARK 2
#define RUBY_LABEL_SWEEP 3
#define RUBY_LABEL_RACTOR (1ULL << 63)

enum ruby_fact {
    RUBY_FACT_OWNER,
    RUBY_FACT_NAME,
    RUBY_FACT_BASE_LABEL,
};

struct ruby_layout {
    u16 version; /* 31 is 3.1 */
    u16 frame_size;
    u16 thread_fiber;
    u16 thread_status;
    u16 thread_name;
    u16 native_id; /* these two are in the thread itself in 3.1 */
    u16 native_wait;
    u16 body_entries; /* one for each run of instructions, with its line */
    u16 body_method;  /* from 3.4, when eval stopped copying its label */
    u16 vm_heap;      /* 0 if the collector is not known */
    u16 heap_flags;
    u16 ractor_link;
    u16 ractor_threads;
};

struct ruby_config {
    struct ruby_layout layout;
    u64 vm;
    u64 code_start;
    u64 code_size;
};

struct ruby_text {
    u64 data;
    u64 length;
};

/* From a string's first, third and fourth word. */
SHARED_INLINE struct ruby_text ruby_text_of(const struct ruby_layout *layout, u64 string, u64 flags,
                                            u64 length, u64 pointer)
{
    if (flags & RUBY_FLAG_EMBEDDING)
        return (struct ruby_text){pointer, length};
    return layout->version == 31 ? (struct ruby_text){string + 16, flags >> 14 & 31}
                                 : (struct ruby_text){string + 24, length};
}

/* The index from positions to entries has a rank for each of the first, then blocks of bits. */
#define RUBY_RANKED_POSITIONS 54
#define RUBY_RANKS_SIZE 48
#define RUBY_BLOCK_POSITIONS 512
#define RUBY_BLOCK_SIZE 80

SHARED_INLINE u64 ruby_index_size(u64 positions)
{
    if (positions < RUBY_RANKED_POSITIONS)
        return (positions + 8) / 9 * 8;
    return RUBY_RANKS_SIZE + (positions - RUBY_RANKED_POSITIONS + RUBY_BLOCK_POSITIONS - 1) /
                                 RUBY_BLOCK_POSITIONS * RUBY_BLOCK_SIZE;
}
