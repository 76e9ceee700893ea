/* Steps over the frames of HotSpot's interpreter, which keeps a frame pointer. */
#include "runtime/hotspot_walker.h"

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

GLOBAL int hotspot_leave_interpreter(struct capture *capture, const struct hotspot_config *config)
{
    NOT_NULL(capture && config);

    bool is_innermost = capture->native.registers.interrupted;
    int status = is_innermost ? hotspot_leave_unbuilt_frame(capture, config) : WALK_NOT_FOUND;

    if (status == WALK_NOT_FOUND && (is_innermost || hotspot_calls_native_code(capture)))
        status = hotspot_leave_removed_frame(capture, config);
    return status == WALK_NOT_FOUND ? leave_interpreted(capture, config) : status;
}
