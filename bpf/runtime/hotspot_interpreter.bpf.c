/* Steps over the frames of HotSpot's interpreter, which keeps a frame pointer. */
#include "runtime/hotspot_walker.h"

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

GLOBAL int hotspot_name_interpreted(struct capture *capture, const struct hotspot_offsets *offsets)
{
    NOT_NULL(capture && offsets);

    const struct registers *registers = &capture->native.registers;
    u64 fp = registers->value[REGISTER_FP], method = peek_block(capture, fp - HOTSPOT_SLOT_METHOD);
    u64 constants = peek(capture, method + offsets->method_constants);
    u64 class =
        peek(capture, peek(capture, constants + offsets->constants_pool) + offsets->pool_class);
    /* After an unloading, another method may lie here. */
    u64 name = peek(capture, peek(capture, class + offsets->class_name)) >>
               offsets->symbol_hash_shift % 64;

    if (!name || fp - HOTSPOT_SLOT_BYTECODE < registers->value[REGISTER_SP])
        return 0;

    u64 size = peek16(capture, constants + offsets->constants_code_size),
        first = constants + offsets->constants_size;
    u64 position =
        registers->interrupted ? registers->value[HOTSPOT_REGISTER_BYTECODE] - first : size;
    u64 key = script_function_key(capture, method, hash_mix(name, constants + size));

    if (position >= size)
        position = peek(capture, fp - HOTSPOT_SLOT_BYTECODE) - first;
    if (!function_is_known(&capture->script, key)) {
        function_needs_process(&capture->script);
        function_send(capture, key, method);
    }
    name_frame(capture, key, position < size ? position : 0, method, 0);
    return 1;
}

static __always_inline int leave_interpreted(struct capture *capture,
                                             const struct hotspot_config *config)
{
    if (!hotspot_name_interpreted(capture, &config->offsets))
        return WALK_BAD_FRAME;

    u64 fp = capture->native.registers.value[REGISTER_FP];
    u64 pc = peek(capture, fp + 8), caller_sp = peek(capture, fp - HOTSPOT_SLOT_CALLER_SP);

    return return_to(capture, pc, caller_sp, peek(capture, fp));
}

/* Only then are the registers known that a callee saves. */
static __always_inline bool calls_native_code(struct capture *capture)
{
    return capture_native_frame(capture, capture->sample.native_count - 2)->kind == FRAME_FILE;
}

GLOBAL int hotspot_leave_interpreter(struct capture *capture, const struct hotspot_config *config)
{
    NOT_NULL(capture && config);

    bool is_innermost = capture->native.registers.interrupted;
    int status = is_innermost ? hotspot_leave_unbuilt_frame(capture, config) : WALK_NOT_FOUND;

    if (status == WALK_NOT_FOUND && (is_innermost || calls_native_code(capture)))
        status = hotspot_leave_removed_frame(capture, config);
    return status == WALK_NOT_FOUND ? leave_interpreted(capture, config) : status;
}
