/* What BPF needs to know of a HotSpot JVM. All of it comes from the tables that the JVM exports. */
#pragma once

#include "record.h"

#define HOTSPOT_MAX_CODE_HEAPS 3

/* What a record's address can be, other than a Method. */
#define HOTSPOT_LABEL_GC 1
#define HOTSPOT_LABEL_COMPILATION 2
#define HOTSPOT_LABEL_COMPILED 3
#define HOTSPOT_LABEL_TASK 4
#define HOTSPOT_LABEL_STUB (1ULL << 63)    /* with the address of its name */
#define HOTSPOT_LABEL_ROUTINE (1ULL << 62) /* with an address in a blob that holds many stubs */

#define HOTSPOT_MAX_TASK_NAME 512

enum hotspot_fact {
    HOTSPOT_FACT_CODE,        /* an nmethod */
    HOTSPOT_FACT_COMPILATION, /* its number, and from HOTSPOT_LEVEL_SHIFT on its level */
    HOTSPOT_FACT_OFFSET,      /* of the instruction's last byte, if it is a call */
    HOTSPOT_FACT_METHOD,
};

#define HOTSPOT_LEVEL_SHIFT 32

enum hotspot_hook {
    HOTSPOT_HOOK_NEW_BUFFER,
    HOTSPOT_HOOK_LARGE_OBJECT,
};

enum hotspot_task_fact {
    HOTSPOT_TASK_TEXT,
    HOTSPOT_TASK_SIZE,
    HOTSPOT_TASK_IS_WIDE,
};

struct hotspot_offsets {
    u16 segment_shift;
    u16 block_size;
    u16 blob_name;
    u16 blob_frame_size;
    u16 blob_frame_complete;
    u16 blob_code;
    u16 has_offsets; /* from 25, a blob has offsets from its start where it had addresses */
    u16 compiled_method;
    u16 compiled_id;
    u16 compiled_level;
    u16 compiled_entry;
    u16 compiled_stubs;
    u16 compiled_saved_pc;
    u16 compiled_handlers[2]; /* that a frame returns to once it has been deoptimised */
    u16 method_constants;
    u16 constants_pool;
    u16 constants_code_size;
    u16 constants_size;
    u16 pool_class;
    u16 class_name;
    u16 symbol_hash_shift; /* in its first word, above its count of uses */
};

/* The fields of compiled code that lead to what is inlined at each of its positions. */
struct hotspot_scopes {
    u16 positions, positions_end, scopes, metadata;
    u16 fixed_data, changing_data; /* from 25 those tables lie apart from the code */
    u16 excluded_bytes;            /* from 21 a number has no zero byte */
};

/* Describes the instructions up to `end`. `scope` and `objects` are offsets among the scopes, or
 * 0. */
struct hotspot_position {
    s32 end;
    u32 scope;
    u32 objects; /* that the code does not allocate */
    u32 flags;
};

/* The numbers in a scope have as many bytes as they need. */
#define HOTSPOT_LONGEST_NUMBER 5
#define HOTSPOT_NUMBER_BITS 6
#define HOTSPOT_NUMBER_GOES_ON 192

/* What a scope has for a variable. The next four are constants. */
enum hotspot_value {
    HOTSPOT_VALUE_LOCATION,
    HOTSPOT_VALUE_INT,
    HOTSPOT_VALUE_OBJECT,
    HOTSPOT_VALUE_LONG,
    HOTSPOT_VALUE_DOUBLE,
    HOTSPOT_VALUE_VIRTUAL, /* an object that the code does not allocate */
    HOTSPOT_VALUE_VIRTUAL_AGAIN,
    HOTSPOT_VALUE_BOX,
    HOTSPOT_VALUE_MARKER,
};

/* A location is a type, a flag, and a register's number or an offset in units of four bytes. */
#define HOTSPOT_LOCATION_TYPE 15
#define HOTSPOT_LOCATION_REFERENCE 2
#define HOTSPOT_LOCATION_COMPRESSED 8
#define HOTSPOT_LOCATION_IS_REGISTER 16
#define HOTSPOT_LOCATION_SHIFT 5

/* How Java objects are laid out and refer to each other. */
struct java_objects {
    u64 heap_start, heap_size;
    u64 reference_base, class_base;
    u8 reference_size, reference_shift;
    u8 class_size, class_shift; /* a size of 0 means that it is in the mark word */
    u8 array_length;
    u8 byte_array_items, object_array_items;
    u8 string_bytes, string_is_wide;
};

/* What leads to a virtual thread, and to its frames in the heap. */
struct hotspot_virtual_threads {
    u64 return_barrier;        /* the last frame on the stack returns here, if the heap has more */
    u64 thaw_start, thaw_size; /* the stubs that bring those back */
    u64 continuation_class;
    u16 class_super;
    u16 continuation_chunk;
    u16 chunk_parent, chunk_size, chunk_sp, chunk_frames;
    u16 chunk_end;       /* the field that tells where its frames end, */
    u16 counts_from_end; /* which in 21 counts back from its size */
    u16 stack_top, stack_size, own_object, current_object; /* in a JavaThread */
    u16 thread_name, thread_number;
};

struct hotspot_config {
    struct hotspot_offsets offsets;
    struct java_objects objects;
    struct hotspot_virtual_threads virtual_threads; /* all 0 before 21 */
    u64 code_start, code_size;
    u64 interpreter_start, interpreter_size;
    u64 call_stub_return;
    u64 is_collecting; /* the flag's address */
    struct {
        u64 start, size;
        u64 segments; /* a byte for each: how far back to go towards its blob's first */
    } heaps[HOTSPOT_MAX_CODE_HEAPS];
};

#define JAVA_OBJECT_CLASS 8
#define JAVA_CLASS_IN_MARK_SHIFT 42
#define JAVA_MARK_MOVED 3

SHARED_INLINE u64 java_decode_reference(const struct java_objects *objects, u64 word)
{
    if (objects->reference_size == 8 || !(u32)word)
        return objects->reference_size == 8 ? word : 0;
    return objects->reference_base + ((u64)(u32)word << objects->reference_shift % 64);
}

/* From an object's first two words. */
SHARED_INLINE u64 java_decode_class(const struct java_objects *objects, u64 mark, u64 second)
{
    if (objects->class_size == 8)
        return second;
    return objects->class_base +
           ((objects->class_size ? (u32)second : mark >> JAVA_CLASS_IN_MARK_SHIFT)
            << objects->class_shift % 64);
}
