/* What the tracer tells BPF to do at a probe, and what BPF keeps of the calls that it sees. */
#pragma once

#include "state.h"
#include "unwind.h"

#define MAX_PROBE_ACTIONS 8192
#define MAX_PROBE_SECTIONS 64
#define MAX_PROBE_OPERATIONS 96
#define MAX_SHADOW_DEPTH 16384
#define MAX_SHADOW_STACKS 65536
#define MAX_CALL_PATHS 131072
#define MAX_TIMED_FUNCTIONS 16384
#define MAX_NESTED_SCOPES 16
#define HOOK_WORDS 8

#define PROBE_NAME_SIZE 256
#define PROBE_FILE_SIZE 512

/* An expression is a list of operations. Each names its operands, and is named, by index. */
enum probe_opcode {
    OP_CONSTANT,      /* value */
    OP_REGISTER,      /* register number `a` */
    OP_LOAD,          /* `b` bytes at a + value */
    OP_EXTEND_SIGNED, /* the low `b` bytes of a */
    OP_ADD,
    OP_SUBTRACT,
    OP_MULTIPLY,
    OP_AND,
    OP_EQUAL,
    OP_SELECT, /* a ? b : c. A failed read in the part that is not chosen does no harm */
};

struct probe_operation {
    u8 code;
    u8 a;
    u8 b;
    u8 c;
    u32 unused;
    u64 value;
};

enum probe_result {
    RESULT_CONDITION,
    RESULT_NAME, /* a string's address; its length is the next result */
    RESULT_NAME_LENGTH,
    RESULT_FILE,
    RESULT_FILE_LENGTH,
    RESULT_LINE,
    RESULT_VALUE, /* an id, a depth, or what a counter adds */
    RESULT_HEAP,
    RESULT_SIZE,
    RESULT_ADDRESS,
    RESULT_OLD_ADDRESS, /* what realloc is given */
    RESULT_SLOT,        /* where posix_memalign puts the address */
    RESULT_COUNT,
};

#define NO_RESULT 0xff

/* In the order in which several at one address run: outer things begin first and end last. */
enum probe_action_kind {
    ACTION_CONTEXT_ENTER,
    ACTION_PHASE_ENTER,
    ACTION_FRAME_ENTER,
    ACTION_COUNT,
    ACTION_HOOK,      /* a runtime's own */
    ACTION_SLOW_PATH, /* of its heap */
    ACTION_FREE,
    ACTION_ALLOC_ENTER,
    ACTION_ALLOC_RETURN,
    ACTION_LOOP_BACK, /* a jump to the function's own start, which is no new call */
    ACTION_FRAME_UNWIND,
    ACTION_FRAME_RETURN,
    ACTION_PHASE_RETURN,
    ACTION_CONTEXT_RETURN,
    ACTION_CONTEXT_CLOSE,
    ACTION_THROW,
    ACTION_CATCH,
    ACTION_LONGJMP,
    ACTION_SWAP_STACK,
};

/* How a return finds its enter, and how a frame is known to be gone without one. */
enum probe_pairing {
    PAIR_BY_CALL,   /* it is one native call: by its stack pointer and return address */
    PAIR_BY_STACK,  /* by the stack pointer of the function that holds or calls the points */
    PAIR_BY_ORDER,  /* the newest, or the newest with the same id */
    PAIR_BY_DEPTH,  /* by the interpreter's own depth */
    PAIR_BY_SWITCH, /* a context or phase with no return: the next one replaces it */
};

enum probe_action_flag {
    ACTION_IS_NATIVE = 1, /* --func: its callers are the real stack */
    ACTION_IS_TAIL_CALL = 2,
    ACTION_IS_GO = 4,           /* stacks move, and belong to goroutines */
    ACTION_AT_START = 8,        /* of a function */
    ACTION_IS_CONDITIONAL = 16, /* only if the jump with this `condition` is taken */
    ACTION_SAVES_STACK = 32,    /* swapcontext, as opposed to setcontext */
    ACTION_IS_DESCRIBED = 64,   /* an allocator of a probe file */
    ACTION_IS_WHOLE = 128,      /* an allocation with no return to wait for */
    ACTION_IS_UNFREED = 256,    /* an allocation whose free is not watched */
};

struct probe_action {
    u8 kind;
    u8 pairing;
    u16 flags;
    u16 condition;
    u8 section;
    /* The anchor is this register plus this offset: a place in the stack that does not move for
     * as long as the frame lives. */
    u8 anchor_register;
    u8 operation_count;
    u8 results[RESULT_COUNT];
    s32 anchor_offset;
    u64 name_key; /* for one whose name is fixed */
    u8 slots[2];  /* the counters that it adds to */
    u8 runtime;
    u8 hook;
    u8 result_register;
    u64 site; /* a hook's linked address, which with the program counter gives the file's bias */
    union {
        struct probe_operation operations[MAX_PROBE_OPERATIONS];
        u64 words[HOOK_WORDS]; /* a hook's: what its runtime knows of the file */
    };
};

/* Comes with each hit, as the BPF cookie. */
union probe_site {
    u64 cookie;
    struct {
        u32 first_action;
        u8 action_count;
        u8 wants_stack;
        u8 is_stepped; /* the kernel single-steps the instruction, where it emulates some */
    };
};

/* The probes that are in for windows only. Each includes those before it. */
enum windowed_probes {
    WINDOWED_NOTHING,
    WINDOWED_ALLOCATORS,
    WINDOWED_SLOW_PATHS,
};

/* The tracer writes this while the programs run. */
struct probe_control {
    u64 is_enabled;
    u64 longest_trap_ns; /* a longer time between two hits has other work in it */
    u64 windowed_probes;
    u64 window;        /* the number of the one that is open, or 0 */
    u64 has_own_stack; /* written by BPF; see bpf/uprobe/own_stack.h */
    u64 asking_pid;    /* the one process whose questions are answered */
    u64 counted_slots; /* a bit for each whose probes are attached */
    /* BPF sets a bit for each section whose frames outlive the native frame that entered them. */
    u64 flat_sections;
};

/* The one piece of memory in the function record of a name that a probe has read. */
struct probe_name {
    u64 number; /* a frame's line, or a context's id */
    u32 is_unreadable;
    u32 is_context;
    char name[PROBE_NAME_SIZE];
    char file[PROBE_FILE_SIZE];
};

/* One function, called from one place by one thread. Keyed by a hash of all that. */
struct call_path {
    struct thread_key thread;
    u64 parent; /* the key of the enclosing call's path, or 0 */
    u64 function;
    u64 stack; /* --func: the key of the sample that holds its stack */
    u64 context;
    u64 phase;
    u64 calls;
    u64 self_ns;
};

/* Durations up to 2^42 ns, to within 1/32. */
#define DURATION_STEPS 16
#define DURATION_BUCKETS (39 * DURATION_STEPS)

/* Keyed by function. */
struct call_times {
    u64 calls;
    u64 max_ns;
    u32 buckets[DURATION_BUCKETS];
};

SHARED_INLINE u64 duration_bucket(u64 ns)
{
    u64 shift = 0;

    /* Without a branch, which the verifier would follow 64 ways. */
    for (u64 step = 32; step; step /= 2)
        shift += step * ((DURATION_STEPS - 1 - (ns >> step >> shift)) >> 63);

    u64 bucket = shift * DURATION_STEPS + (ns >> shift);

    return bucket < DURATION_BUCKETS ? bucket : DURATION_BUCKETS - 1;
}

/* The middle of the durations that a bucket holds. */
SHARED_INLINE u64 duration_of_bucket(u64 bucket)
{
    u64 shift = bucket < 2 * DURATION_STEPS ? 0 : bucket / DURATION_STEPS - 1;

    return ((bucket - shift * DURATION_STEPS) << shift) + (1ULL << shift) / 2;
}

/* Kept per CPU. */
struct probe_counters {
    u64 hits;
    u64 stepped_hits; /* whose trap costs more */
    u64 timed_traps;
    u64 timed_traps_ns;
    u64 unmatched_returns;
    u64 unwound;   /* left by longjmp or an exception */
    u64 abandoned; /* found to be gone, with no sign of how */
    u64 tail_calls;
    u64 stack_switches;
    u64 open_at_exit;
    u64 open_at_end;
    u64 unreadable;
    u64 ticks_without_frame; /* before a section was found not to pair by the stack */
    u64 without_room;
    u64 sections[MAX_PROBE_SECTIONS]; /* a counter's total */
};

/* What the walker of shadow stacks needs to know about one process. */
struct probe_config {
    u64 is_go;
};

struct stack_query {
    u64 stack;
};
