/* What the parts of HotSpot's walker share. */
#pragma once

#include "arch_runtimes.h"
#include "runtime/hotspot.h"
#include "walk/script.h"

#define MAX_STUB_FRAME 4096
#define MAX_ARGUMENTS_SIZE (1 << 20)
#define MAX_PUSHED 32

enum stub_kind {
    STUB_OTHER,
    STUB_ADAPTER, /* between the interpreter and compiled code */
    STUB_ROUTINE, /* such as an intrinsic */
};

struct walker {
    u64 blob;
    u64 code;                    /* where its instructions start */
    u64 stub_caller;             /* the stack pointer of the frame that called the innermost stub */
    u64 thread;                  /* the JavaThread, if the walk came to its first frame */
    u64 yield_time, yield_count; /* the sample that passed a yield, and its frames up to there */
    u64 entry;            /* the frame that runs the virtual thread whose frames are walked */
    u64 chunk, chunk_end; /* the object that holds those */
    struct text_block task_name;
};

DEFINE_WALKER_TYPES(struct walker, struct hotspot_config)

SHARED_INLINE int return_to(struct capture *capture, u64 pc, u64 sp, u64 fp)
{
    struct registers *registers = &capture->native.registers;

    if (!pc || sp <= registers->value[REGISTER_SP] - 8)
        return WALK_BAD_FRAME;
    registers->value[REGISTER_FP] = fp;
    registers->by_frame_pointer = false;
    return step_to_caller(registers, pc, sp);
}

/* `code` is a Method, or with an `address` the blob of compiled code. */
SHARED_INLINE void name_frame(struct capture *capture, u64 key, u32 position, u64 code, u64 address)
{
    *capture_generated_frame(capture, capture->sample.native_count - 1) =
        (struct generated_frame){code, address, capture->native.registers.value[REGISTER_FP]};
    script_name_native_frame(capture, key, position);
}

SHARED_INLINE bool is_in_heap(const struct hotspot_config *config, u64 address)
{
    return address - config->objects.heap_start < config->objects.heap_size;
}

/* These name the last native frame. hotspot_name_known_site() returns the frame's size, or 0 if its
 * site has not been seen before. hotspot_name_interpreted() returns 0 if the frame is not the
 * interpreter's. */
u64 hotspot_name_known_site(struct capture *capture, u64 compiled_id);
int hotspot_name_compiled(struct capture *capture, const struct hotspot_offsets *offsets,
                          u64 frame_size);
int hotspot_name_interpreted(struct capture *capture, const struct hotspot_offsets *offsets);

/* Sets `blob` and `code`. Returns 0 if the address is in no blob. */
int hotspot_find_blob(struct capture *capture, const struct hotspot_config *config, u64 pc);

SHARED_INLINE u64 blob_frame_size(struct capture *capture, const struct hotspot_config *config)
{
    s32 words = (s32)peek32(capture, walker_of(capture)->blob + config->offsets.blob_frame_size);

    return words > 0 ? 8ULL * words : 0;
}

/* Whether a word is a return address into generated code. Any address in the interpreter counts, as
 * those are pushed and follow no call. */
int hotspot_is_return_address(struct capture *capture, const struct hotspot_config *config,
                              u64 word);

SHARED_INLINE bool returns_at(struct capture *capture, const struct hotspot_config *config,
                              u64 depth)
{
    return hotspot_is_return_address(
        capture, config, peek(capture, capture->native.registers.value[REGISTER_SP] + depth));
}

/* Whether the last frame's callee is native code. Only then are the callee-saved registers
 * known. */
SHARED_INLINE bool hotspot_calls_native_code(struct capture *capture)
{
    return capture_native_frame(capture, capture->sample.native_count - 2)->kind == FRAME_FILE;
}

/* Whether the frame pointer is a stub's own. */
int hotspot_stub_has_frame(struct capture *capture, const struct hotspot_config *config);

/* Whether the innermost instruction is in a stub at a method's end, called by that method. */
int hotspot_calls_from_own_stub(struct capture *capture, u64 stubs);

/* These move the native registers to the caller. `depth` counts the bytes between the stack pointer
 * and the return address. */
int hotspot_return_at_depth(struct capture *capture, u64 depth);
int hotspot_return_by_frame_pointer(struct capture *capture);
int hotspot_return_without_frame(struct capture *capture);
int hotspot_leave_innermost_compiled(struct capture *capture, const struct hotspot_config *config,
                                     u64 frame_size);
int hotspot_leave_unbuilt_frame(struct capture *capture, const struct hotspot_config *config);
int hotspot_leave_removed_frame(struct capture *capture, const struct hotspot_config *config);
int hotspot_leave_interpreter(struct capture *capture, const struct hotspot_config *config);
int hotspot_leave_stub(struct capture *capture, const struct hotspot_config *config, u64 frame_size,
                       enum stub_kind kind);
int hotspot_leave_return_barrier(struct capture *capture, const struct hotspot_config *config);
int hotspot_leave_thaw(struct capture *capture, const struct hotspot_config *config);
int hotspot_leave_heap_frame(struct capture *capture, const struct hotspot_config *config);

/* Gives the sample the number and the name of the virtual thread that runs, if one does. */
int hotspot_add_task(struct capture *capture, const struct hotspot_config *config);
