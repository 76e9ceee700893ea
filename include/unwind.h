/* Unwind tables, as user space builds them and BPF reads them. */
#pragma once

#include "arch.h"
#include "record.h"

enum rule_kind {
    RULE_NONE,      /* no usable CFI: try the frame pointer */
    RULE_ROOT,      /* the outermost frame */
    RULE_REGISTER,  /* CFA = register + offset */
    RULE_INDIRECT,  /* CFA = *(register + offset) + extra */
    RULE_PLT,       /* CFA = register + offset, and a word more from byte `extra` of an entry */
    RULE_SIGNAL,    /* the stack pointer is at a ucontext */
    RULE_UNDERIVED, /* the file has no rule here, so one is derived when it is first needed */
    RULE_UNKNOWN,   /* the frame pointer would mislead too */
    /* The thread has left its goroutine's stack, and the rule holds for the stack pointer that it
     * left there. `base_offset`, `extra` and the slot are a struct go_thread_layout. With a
     * `cfa_offset` of 0, the goroutine was saved as its caller will go on. */
    RULE_GOROUTINE,
    /* C has called Go. The frame pointer leads to the C frames, and the goroutine's earlier ones
     * lie `extra` above the stack pointer. */
    RULE_GO_CALLBACK,
};

enum rule_flag {
    RULE_FP_AT_FP = 1,            /* fp_offset counts from the frame pointer: a realigned stack */
    RULE_FP_SAVED = 2,            /* else the register keeps its value */
    RULE_BASE_SAVED = 4,          /* likewise */
    RULE_RETURN_IN_REGISTER = 8,  /* return_offset is a register number */
    RULE_FP_IN_REGISTER = 16,     /* so is fp_offset. Only with the flag before */
    RULE_CALLER_INTERRUPTED = 32, /* the return address follows no call */
    RULE_IS_GUESS = 64,           /* it was derived from the code */
    RULE_LOSES_REGISTERS = 128,   /* it does not tell where the others are */
};

/* How to get from a frame to its caller. The CFA is the caller's stack pointer; the offsets of
 * saved registers count from it. */
struct unwind_rule {
    u8 kind;
    u8 flags;
    u8 cfa_register;
    u8 saves_at_base; /* the offsets count from that register, and not from the CFA */
    s32 cfa_offset;
    s16 extra;
    s16 return_offset;
    s16 fp_offset;
    s16 base_offset;
    union {
        u8 saved_words[OTHER_SAVED_REGISTERS]; /* below the CFA; 0 for one that keeps its value */
        u32 thread_local_slot;                 /* of RULE_GOROUTINE, which keeps none */
    };
};

SHARED_INLINE void rule_note_saved(struct unwind_rule *rule, u64 reg, s64 offset)
{
    u64 other = reg - FIRST_OTHER_SAVED_REGISTER;

    if (reg == REGISTER_FP && offset == (s16)offset) {
        rule->flags |= RULE_FP_SAVED;
        rule->fp_offset = (s16)offset;
    } else if (reg == REGISTER_BASE && offset == (s16)offset) {
        rule->flags |= RULE_BASE_SAVED;
        rule->base_offset = (s16)offset;
    } else if (other < OTHER_SAVED_REGISTERS && offset && offset == -8 * (u8)(-(u64)offset / 8)) {
        rule->saved_words[other] = -(u64)offset / 8;
    } else {
        rule->flags |= RULE_LOSES_REGISTERS;
    }
}

/* Rules are derived for a piece of a file at a time, and kept as those of a file with this key. */
#define DERIVED_PIECE_SIZE (32U << 10)

SHARED_INLINE u64 derived_piece_key(u64 file_key, u32 offset)
{
    return hash_mix(file_key, offset / DERIVED_PIECE_SIZE);
}

/* Offsets in the `g` of every Go from 1.18 on. */
#define GOROUTINE_STACK_TOP 8
#define GOROUTINE_MACHINE 48
#define GOROUTINE_SAVED_SP 56
#define GOROUTINE_SAVED_PC 64
#define GOROUTINE_SAVED_LINK 88 /* before 1.25 this word is 0, and the next has it */

/* In place of a thread-local offset, where Go keeps the goroutine in a register and has saved it at
 * the stack pointer. */
#define GOROUTINE_IS_ON_STACK 1

#define MAX_UNWIND_RULES 16384

/* Holds from `offset` in the file up to the next row. */
struct unwind_row {
    u32 offset;
    u32 value; /* in a leaf: a rule's index; above: a child node */
};

/* A table is a static B-tree. Its nodes live in a hash map, so that kernel memory follows the
 * size of the target; a node and the map's own header fill one page. */
#define UNWIND_NODE_ROWS 500
#define UNWIND_NODE_STEPS 9
#define UNWIND_MAX_DEPTH 3
#define MAX_UNWIND_NODES 65536

struct unwind_node {
    struct unwind_row rows[UNWIND_NODE_ROWS];
};

struct registers {
    u64 value[REGISTER_COUNT];
    u64 pc;
    /* The frame was interrupted, so pc is exact and every register is known. Otherwise pc is a
     * return address, and only the stack, frame and base pointers are sure to be. */
    u32 interrupted;
    register_mask in_memory; /* a bit for each register whose `value` is where it was saved */
    u8 has_lost_others;
    u8 by_frame_pointer; /* these two tell how this frame was reached */
    u8 is_guessed;
    u8 is_at_entry; /* it is known to have pushed nothing yet */
};

/* The address to look up and to name: a return address may lie past the end of its function. */
SHARED_INLINE u64 registers_code_address(const struct registers *registers)
{
    return registers->pc - !registers->interrupted;
}

SHARED_INLINE enum walk_status step_to_caller(struct registers *registers, u64 pc, u64 sp)
{
    registers->pc = pc;
    registers->value[REGISTER_SP] = sp;
    registers->interrupted = registers->is_at_entry = registers->is_guessed = false;
    registers->has_lost_others = true;
    return pc ? WALK_CONTINUE : WALK_COMPLETE;
}

/* Where a thread stands, which is where its walk starts. */
struct walk_start {
    struct registers registers;
    u64 first_stack_pointer; /* that the process began with */
    u64 futex;               /* that the thread waits on, or 0 */
    u64 is_on_signal_stack;
};

/* A thread that is not running, so that the tracer can walk it. */
struct stopped_thread {
    struct thread_key key;
    struct walk_start start;
    u64 thread_pointer;
    u64 status; /* WALK_CONTINUE, unless it has no user stack that can be walked */
    char comm[COMM_SIZE];
};

/* Followed by `size` bytes of the stack from `address`. */
struct stack_copy {
    struct registers registers;
    u64 first_stack_pointer;
    u64 stack_end; /* of its mapping, which may go on past the copy */
    u64 address;
    u64 size;
};
