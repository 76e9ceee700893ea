/* What the parts of HotSpot's walker share. */
#pragma once

#include "arch_runtimes.h"
#include "runtime/hotspot.h"
#include "walk/script.h"

#define MAX_STUB_FRAME 4096
#define MAX_ARGUMENTS_SIZE (1 << 20)
#define MAX_PUSHED 32

struct walker {
    u64 blob;
    u64 code;        /* where its instructions start */
    u64 stub_caller; /* the stack pointer of the frame that called the innermost stub */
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

SHARED_INLINE void name_frame(struct capture *capture, u64 key, u32 position)
{
    struct frame *frame = capture_last_native_frame(capture);

    frame->kind = FRAME_SCRIPT;
    frame->runtime = RUNTIME_hotspot;
    frame->object = key;
    frame->offset = position;
    capture->hash = hash_mix(capture->hash, key + position);
}

/* The interpreter's are pushed, not left by a call. */
int hotspot_is_return_address(struct capture *capture, const struct hotspot_config *config,
                              u64 word);

SHARED_INLINE bool returns_at(struct capture *capture, const struct hotspot_config *config,
                              u64 depth)
{
    return hotspot_is_return_address(
        capture, config, peek(capture, capture->native.registers.value[REGISTER_SP] + depth));
}

/* These move the native registers to the caller. `depth` counts the bytes between the stack pointer
 * and the return address. */
int hotspot_return_at_depth(struct capture *capture, u64 depth);
int hotspot_return_by_frame_pointer(struct capture *capture);
int hotspot_leave_interpreter(struct capture *capture, const struct hotspot_config *config);
int hotspot_leave_stub(struct capture *capture, const struct hotspot_config *config, u64 frame_size,
                       int is_adapter);
