/* Leaves the innermost frame of HotSpot's code on arm64, which may be half built. Until then, and
 * again at its end, the link register has the return address. */
#include "runtime/hotspot_walker.h"

#define LONGEST_PROLOGUE 10 /* in instructions, from the first that moves the stack pointer */
#define LONGEST_EPILOGUE 6

static __always_inline u32 instruction_at(u64 address)
{
    u32 instruction;

    read_target(&instruction, sizeof(instruction), address);
    return instruction;
}

GLOBAL int hotspot_return_by_link(struct capture *capture, const struct hotspot_config *config,
                                  u64 sp)
{
    NOT_NULL(capture && config);

    const u64 *registers = capture->native.registers.value;
    u64 link = registers[REGISTER_LINK];

    /* The JVM's own code calls some stubs. */
    if (link - config->code_start >= config->code_size &&
        !code_ends_in_call(peek_bytes(capture, link - 8), link))
        return WALK_BAD_FRAME;
    return return_to(capture, link, sp, registers[REGISTER_FP]);
}

/* By how much the instructions since `start` have lowered the stack pointer. */
GLOBAL u64 hotspot_room_made(u64 start, u64 pc)
{
    u64 room = 0;

    for (u64 i = 1; i <= LONGEST_PROLOGUE && pc - 4 * i >= start; i++)
        room -= instruction_moves_stack(instruction_at(pc - 4 * i));
    return room;
}

/* A method ends: ldp x29, x30, [sp, #N]; add sp, sp, #N+16. With a large frame the sum comes first.
 * This gives the bytes between the stack pointer and the caller's, or -1 if the frame is whole. */
GLOBAL int hotspot_room_left(u64 pc)
{
    for (u64 i = 1; i <= LONGEST_EPILOGUE; i++) {
        u32 instruction = instruction_at(pc - 4 * i);

        if (instruction_always_branches(instruction))
            break;
        if (instruction_moves_stack(instruction) <= 0)
            continue;
        if (instruction_loads_record(instruction) ||
            instruction_loads_record(instruction_at(pc - 4 * i - 4)))
            return 0;
        return instruction_at(pc) == INSTRUCTION_POP_RECORD ? 16 : -1;
    }
    return -1;
}

GLOBAL int hotspot_calls_from_own_stub(struct capture *capture, u64 stubs)
{
    return capture && capture->native.registers.pc >= stubs &&
           capture->native.registers.value[REGISTER_LINK] - walker_of(capture)->blob <
               stubs - walker_of(capture)->blob;
}

GLOBAL int hotspot_return_without_frame(struct capture *capture)
{
    NOT_NULL(capture);

    const u64 *registers = capture->native.registers.value;

    return capture->native.registers.interrupted
               ? return_to(capture, registers[REGISTER_LINK], registers[REGISTER_SP],
                           registers[REGISTER_FP])
               : WALK_BAD_FRAME;
}

GLOBAL int hotspot_leave_innermost_compiled(struct capture *capture,
                                            const struct hotspot_config *config, u64 frame_size)
{
    NOT_NULL(capture && config);

    const struct registers *registers = &capture->native.registers;
    const struct walker *walker = walker_of(capture);
    u64 pc = registers->pc, sp = registers->value[REGISTER_SP];
    s64 complete = (s16)peek16(capture, walker->blob + config->offsets.blob_frame_complete);

    if (registers->interrupted && (s64)(pc - walker->code) < complete) {
        u64 room = hotspot_room_made(walker->code, pc);

        if (room < frame_size || instruction_stores_record(instruction_at(pc)))
            return hotspot_return_by_link(capture, config, sp + room);
    }

    int left = registers->interrupted ? hotspot_room_left(pc) : -1;

    if (left == 0)
        return hotspot_return_by_link(capture, config, sp);
    if (left > 0)
        return hotspot_return_at_depth(capture, 8);
    for (u64 pushed = 0; pushed <= MAX_PUSHED; pushed += 16)
        if (returns_at(capture, config, frame_size - 8 + pushed))
            return hotspot_return_at_depth(capture, frame_size - 8 + pushed);
    return WALK_BAD_FRAME;
}

/* The caller's stack pointer, if a register has it while the arguments are laid out. Else 0. */
static __always_inline u64 passed_stack_pointer(struct capture *capture,
                                                const struct hotspot_config *config)
{
    const u64 *registers = capture->native.registers.value;
    u64 passed = config->virtual_threads.thread_number ? registers[HOTSPOT_REGISTER_LATER_CALLER_SP]
                                                       : registers[HOTSPOT_REGISTER_CALLER_SP];

    return passed - registers[REGISTER_SP] <= MAX_ARGUMENTS_SIZE ? passed : 0;
}

GLOBAL int hotspot_leave_unbuilt_frame(struct capture *capture, const struct hotspot_config *config)
{
    NOT_NULL(capture && config);

    const struct registers *registers = &capture->native.registers;
    const u64 *value = registers->value;
    u64 sp = value[REGISTER_SP], fp = value[REGISTER_FP];
    u32 instruction = peek32(capture, registers->pc);
    int becomes_sp = hotspot_register_that_becomes_sp(instruction);

    if (instruction == INSTRUCTION_RETURN)
        return hotspot_return_by_link(capture, config, sp);
    if (becomes_sp >= 0 && peek32(capture, registers->pc + 4) == INSTRUCTION_RETURN)
        return hotspot_return_by_link(capture, config,
                                      value[(u32)becomes_sp % REGISTER_COUNT] & -16ULL);

    u64 caller_sp = passed_stack_pointer(capture, config);
    bool has_frame = fp - sp - HOTSPOT_SLOT_BYTECODE <= MAX_ARGUMENTS_SIZE;

    if (!caller_sp ||
        (has_frame && peek(capture, fp - HOTSPOT_SLOT_METHOD) == value[HOTSPOT_REGISTER_METHOD] &&
         (fp >= caller_sp || peek(capture, fp - HOTSPOT_SLOT_CALLER_SP) == caller_sp)))
        return WALK_NOT_FOUND;
    if (fp >= sp && fp < caller_sp)
        return peek(capture, fp - HOTSPOT_SLOT_CALLER_SP) == caller_sp
                   ? WALK_NOT_FOUND
                   : return_to(capture, peek(capture, fp + 8), caller_sp, peek(capture, fp));
    return hotspot_is_return_address(capture, config, value[REGISTER_LINK])
               ? hotspot_return_by_link(capture, config, caller_sp)
               : WALK_NOT_FOUND;
}

/* After an exception has taken a frame down, the interpreter pushes the return address, which it
 * asks the JVM about. */
GLOBAL int hotspot_leave_removed_frame(struct capture *capture, const struct hotspot_config *config)
{
    NOT_NULL(capture && config);

    const struct registers *registers = &capture->native.registers;
    u64 sp = registers->value[REGISTER_SP];

    /* ldp x8, x12, [sp], #16; mov x1, x0; ldp x0, x30, [sp], #16 */
    if (registers->interrupted || peek32(capture, registers->pc + 8) != 0xa8c17be0)
        return WALK_NOT_FOUND;
    return return_to(capture, peek(capture, sp + 24), sp + 32, registers->value[REGISTER_FP]);
}

GLOBAL int hotspot_leave_stub(struct capture *capture, const struct hotspot_config *config,
                              u64 frame_size, enum stub_kind kind)
{
    NOT_NULL(capture && config);

    const struct registers *registers = &capture->native.registers;
    u64 sp = registers->value[REGISTER_SP];
    int depth =
        registers->interrupted ? code_frameless_depth(peek_bytes(capture, registers->pc)) : -1;

    if (depth > 0)
        return hotspot_return_at_depth(capture, depth);
    if (frame_size && !registers->interrupted)
        return hotspot_return_at_depth(capture, frame_size - 8);
    if (depth < 0 && hotspot_stub_has_frame(capture, config))
        return hotspot_return_by_frame_pointer(capture);
    if (!registers->interrupted)
        return WALK_BAD_FRAME;
    if (frame_size && depth < 0 && registers->pc != walker_of(capture)->code)
        return returns_at(capture, config, frame_size - 8)
                   ? hotspot_return_at_depth(capture, frame_size - 8)
                   : WALK_BAD_FRAME;
    return hotspot_return_by_link(
        capture, config, kind == STUB_ADAPTER ? passed_stack_pointer(capture, config) ?: sp : sp);
}
