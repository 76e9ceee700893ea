/* Leaves the innermost frame of HotSpot's code on x86-64, which may be half built. The instruction
 * that it stands at then says how far. */
#include "runtime/hotspot_walker.h"

#define WHOLE_FRAME (-1)

/* How many bytes lie between the stack pointer and the return address, if not the whole frame. */
GLOBAL int hotspot_partial_depth(struct capture *capture, const struct hotspot_offsets *offsets)
{
    NOT_NULL(capture && offsets);

    const struct walker *walker = walker_of(capture);
    u64 pc = capture->native.registers.pc;
    u64 entry = peek(capture, walker->blob + offsets->compiled_entry);
    struct {
        u64 before, at;
    } code;

    read_target(&code, sizeof(code), pc - sizeof(code.before));

    int depth = hotspot_epilogue_depth(code.at, code.before);

    if (pc <= (offsets->has_offsets ? walker->code + (u16)entry : entry) ||
        pc >= walker->blob + peek32(capture, walker->blob + offsets->compiled_stubs))
        return 0;
    if (depth != WHOLE_FRAME ||
        (s64)(pc - walker->code) >=
            (s16)peek16(capture, walker->blob + offsets->blob_frame_complete))
        return depth;
    return hotspot_prologue_depth(code.at, code.before);
}

GLOBAL int hotspot_calls_from_own_stub(struct capture *capture, u64 stubs)
{
    NOT_NULL(capture);

    const struct registers *registers = &capture->native.registers;
    u64 blob = walker_of(capture)->blob;

    return registers->pc >= stubs &&
           peek(capture, registers->value[REGISTER_SP]) - blob < stubs - blob;
}

GLOBAL int hotspot_return_without_frame(struct capture *capture)
{
    return hotspot_return_at_depth(capture, 0);
}

GLOBAL int hotspot_leave_innermost_compiled(struct capture *capture,
                                            const struct hotspot_config *config, u64 frame_size)
{
    NOT_NULL(capture && config);

    const struct registers *registers = &capture->native.registers;
    int partial =
        registers->interrupted ? hotspot_partial_depth(capture, &config->offsets) : WHOLE_FRAME;
    u64 depth = partial == WHOLE_FRAME ? frame_size - 8 : (u64)partial;

    if (returns_at(capture, config, depth))
        return hotspot_return_at_depth(capture, depth);
    /* Code out of line can run without the frame. */
    if (registers->interrupted && returns_at(capture, config, 0))
        return hotspot_return_at_depth(capture, 0);
    for (u64 pushed = 0; pushed <= MAX_PUSHED; pushed += 8)
        if (returns_at(capture, config, frame_size - 8 + pushed))
            return hotspot_return_at_depth(capture, frame_size - 8 + pushed);
    return hotspot_return_at_depth(capture, depth);
}

/* At a method's entry or exit, and in an adapter, there is no frame, and registers lead to the
 * caller. Returns WALK_NOT_FOUND elsewhere. */
GLOBAL int hotspot_leave_unbuilt_frame(struct capture *capture, const struct hotspot_config *config)
{
    NOT_NULL(capture && config);

    const u64 *registers = capture->native.registers.value;
    u64 sp = registers[REGISTER_SP], fp = registers[REGISTER_FP],
        caller_sp = registers[HOTSPOT_REGISTER_BYTECODE];
    u64 code = peek_bytes(capture, capture->native.registers.pc);

    if (hotspot_code_pops_return(code) || hotspot_code_has_popped_return(code))
        return return_to(capture, hotspot_code_pops_return(code) ? peek(capture, sp) : caller_sp,
                         registers[REGISTER_BASE], fp);
    /* The register has been saved, first of all that the frame holds, and has another use now. */
    if (caller_sp - sp > MAX_ARGUMENTS_SIZE &&
        fp - sp - HOTSPOT_SLOT_CALLER_SP < HOTSPOT_SLOT_BYTECODE - HOTSPOT_SLOT_CALLER_SP)
        caller_sp = peek(capture, fp - HOTSPOT_SLOT_CALLER_SP);
    if (caller_sp - sp > MAX_ARGUMENTS_SIZE)
        return WALK_NOT_FOUND;
    if (fp >= sp && fp < caller_sp) {
        u64 pc = peek(capture, fp + 8);

        return return_to(capture, pc, caller_sp, peek(capture, fp));
    }

    /* The return address is taken off the stack while room is made under it. */
    u64 pc = peek(capture, peek(capture, sp) == fp ? sp + 8 : sp);

    if (!hotspot_is_return_address(capture, config, pc))
        pc = registers[REGISTER_RESULT];
    return hotspot_is_return_address(capture, config, pc) ? return_to(capture, pc, caller_sp, fp)
                                                          : WALK_NOT_FOUND;
}

/* An exception has taken down the interpreter's frame, so the frame pointer is some caller's, and
 * compiled frames may lie between. A register has the caller's stack pointer. Returns
 * WALK_NOT_FOUND elsewhere. */
GLOBAL int hotspot_leave_removed_frame(struct capture *capture, const struct hotspot_config *config)
{
    NOT_NULL(capture && config);

    const struct registers *registers = &capture->native.registers;
    u64 sp = registers->value[REGISTER_SP], fp = registers->value[REGISTER_FP];
    u64 caller_sp = registers->value[REGISTER_BASE];

    if (registers->interrupted &&
        hotspot_code_jumps_to_handler(peek_bytes(capture, registers->pc)) &&
        caller_sp - config->code_start < config->code_size)
        return WALK_BAD_FRAME;
    if (caller_sp - sp >= MAX_STUB_FRAME || fp - sp < caller_sp - sp)
        return WALK_NOT_FOUND;

    u64 pc = registers->interrupted ? peek(capture, sp) : 0;

    if (registers->interrupted && !hotspot_is_return_address(capture, config, pc))
        pc = registers->value[HOTSPOT_REGISTER_THROWN_AT];
    if (!hotspot_is_return_address(capture, config, pc))
        pc = caller_sp - sp <= MAX_PUSHED ? peek(capture, caller_sp - HOTSPOT_SLOT_THROWN_AT) : 0;
    return hotspot_is_return_address(capture, config, pc) ? return_to(capture, pc, caller_sp, fp)
                                                          : WALK_NOT_FOUND;
}
