/* What BPF sends through the ring buffer. Every record starts with its type. */
#pragma once

#include "runtime/list.h"

#define MAX_KERNEL_FRAMES 127
#define MAX_NATIVE_FRAMES 1024
#define MAX_SCRIPT_FRAMES 1280
#define COMM_SIZE 16

enum record_type {
    RECORD_SAMPLE = 1,
    RECORD_FUNCTION,
    RECORD_PROCESS,
    RECORD_MAPPING,
    RECORD_CONTEXT,
    RECORD_PAGES,
    RECORD_BLOCK,
    RECORD_SLICE,
};

enum frame_kind {
    FRAME_KERNEL,    /* object: an address in the kernel */
    FRAME_FILE,      /* object: a file key; offset: in that file */
    FRAME_ANONYMOUS, /* object: an address that no file backs, as in JIT code */
    FRAME_SCRIPT,    /* object: a function key; offset: the runtime's position in it */
    FRAME_MARKER,    /* object: enum marker. Made in user space only */
};

enum frame_flag {
    /* Script: the outermost frame that one native call of the interpreter runs. */
    FRAME_ENTRY = 1,
    /* Native: a trampoline that is returned to and never called, as a signal's. Its caller may be
     * on another stack. */
    FRAME_SIGNAL = 2,
    /* Script entry: it stands for the native frame that runs it. */
    FRAME_REPLACES_HOST = 4,
    /* Native: it only runs scripts, and is left out beside them. */
    FRAME_DISPATCH = 8,
    /* Native: as FRAME_DISPATCH, and one entry frame belongs inside it. */
    FRAME_EVALUATOR = 16,
    /* Native: it was found by a frame pointer or a derived rule, so user space checks it. */
    FRAME_GUESSED = 32,
};

/* Where a language names a function by its call, the bits of a position from here on tell of that
 * call, and not of the line. */
#define CALL_DETAIL_SHIFT 20

struct frame {
    u64 object;
    /* Native: the stack pointer. Entry frame: an address inside the native frame that runs it,
     * or 0 if the runtime keeps none. */
    u64 stack_address : 48;
    u64 kind : 8;
    u64 flags : 8;
    u32 offset;
    /* Script: its runtime's id. Native: a bit for each runtime whose interpreter the file holds. */
    runtime_mask runtime;
};

/* How a walk ended. A step of a walk returns WALK_CONTINUE or one of the others. */
enum walk_status {
    WALK_CONTINUE,
    WALK_COMPLETE,
    WALK_TRUNCATED,
    WALK_TIMED_OUT,
    WALK_DEFERRED, /* some code has no rules yet; user space goes on from a copy of the stack */
    WALK_NO_UNWIND_INFO,
    WALK_UNREADABLE,
    WALK_BAD_FRAME,
    WALK_NOT_ATTACHED, /* an interpreter is running, and its walker is not set up yet */
    WALK_NOT_FOUND,    /* an interpreter is running, and its state is not where it should be */
    WALK_OTHER_COPY,   /* it is a second copy of the one that is read */
    WALK_STATUS_COUNT,
};

/* One thread of one program. Ids are reused; with the image and start time they are not. */
struct thread_key {
    u64 image;
    u64 start_time;
    u32 pid;
    u32 tid;
};

/* One context. Its id may be reused, and the next one then has another serial. */
struct context_place {
    u64 id; /* 0 if there is none */
    u64 serial;
    u32 runtime;
    u32 has_own_heap; /* so calls of malloc are not its allocations */
};

enum sample_flag {
    /* No frames follow, to spare a thread with very costly stacks. It shares the next tick's. */
    SAMPLE_UNWALKED = 1,
    /* No tick: a stack that is sent once, under `key`. With no key, only the thread. */
    SAMPLE_KEYED = 2,
    SAMPLE_AT_ENTRY = 4, /* of a function, whose frame is not made yet */

    SAMPLE_CALL = 8,        /* of a function that is timed */
    SAMPLE_AWAITS_GIL = 16, /* it sleeps on its interpreter's lock */
    /* Its compiled frames host another runtime, and only that one's are scripts. */
    SAMPLE_HAS_GUEST = 32,
    SAMPLE_WAKING = 64, /* no frames follow, as the CPU had not switched to the thread yet */
    /* As SAMPLE_HAS_GUEST, where the guest's frames are told by the compiled ones that call them.
     */
    SAMPLE_CALLS_GUESTS = 128,
};

/* A flag in a task's number: the number is shown after the name, which many tasks share. */
#define TASK_FOLLOWS_NAME (1ULL << 63)

/* In place of a perf map's length: the thread stands still, so the map's latest names hold. */
#define PERF_MAP_AS_IT_IS 0xffffffffU

/* Followed by kernel addresses (u64), native frames and script frames, each leaf first, and
 * after a deferred walk by a struct stack_copy. */
struct sample_record {
    u8 type;
    u8 flags;
    u8 native_status;
    u8 script_status;
    u16 kernel_count;
    u16 native_count;
    u16 script_count;
    runtime_mask unattached_runtimes; /* those that may have been running, and had no config */
    u32 perf_map_size;                /* at this moment; 0 if it is not known */
    struct thread_key thread;
    u64 time;
    u64 thread_pointer;
    u64 key;
    u64 context; /* these three are the keys of function records, or 0 */
    u64 phase;
    u64 labels;                 /* the task's name, and the program's own labels for it */
    u64 task;                   /* its number, or 0. Only a tick shows these two */
    u64 heap_bytes;             /* the context's, plus one; 0 if unknown */
    struct context_place place; /* for statistics */
    char comm[COMM_SIZE];
};

/* A piece of the target's memory. Its bytes follow, padded to a multiple of 8. */
struct memory_piece {
    u64 address;
    u64 size;
};

/* What a walker knows of a function besides its address. It is sent as a piece at this address. */
#define FUNCTION_FACTS_ADDRESS 8

struct function_facts {
    u64 words[6];
};

/* Sent when a script function is first seen, because it may be freed before it is named.
 * Followed by pieces of memory. With a key of 0, they are a report of the runtime's statistics. */
struct function_record {
    u8 type;
    u8 runtime;
    u8 is_partial; /* the rest is to be read from the process */
    u8 unused[5];
    struct thread_key thread;
    u64 key;
    u64 address;
};

enum process_event {
    PROCESS_FORK,
    PROCESS_EXEC,
    PROCESS_JOIN,               /* it has become a member, and its parent is none */
    PROCESS_EXIT,               /* or it is a member no more */
    PROCESS_PROBED_THREAD_EXIT, /* the kernel ties uprobes to one thread, and it has gone */
};

struct process_record {
    u8 type;
    u8 event;
    bool has_moved; /* to other cgroups than those of the previous image */
    bool has_left;  /* exit: it lives on outside the target */
    u32 pid;
    u32 parent;
    u32 unused;
    u64 image;
    u64 previous_image; /* fork: the parent's; exec: the one that ended */
    u64 cpu_ns;         /* of the calling thread, and of those that have ended */
    u64 lost_mappings;  /* of the image that ends */
    char comm[COMM_SIZE];
};
