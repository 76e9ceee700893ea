/* Steps over HotSpot's stubs. They are written by hand, and say nothing of a frame until they call.
 */
#include "runtime/hotspot_walker.h"

#define STUB_SEARCH_WORDS 12
#define ALIGNED_FRAME_WORDS 80
#define MAX_ALIGNED_TOP 256

/* Any kind of call counts, since the function called may have jumped on to a stub. */
static __always_inline bool follows_call(struct capture *capture, u64 return_address)
{
    return code_ends_in_call(peek_bytes(capture, return_address - 8), return_address);
}

/* For the innermost frame, in a stub whose frame has a size once it is built. Returns the bytes
 * between the stack pointer and the return address, or -1. Old return addresses lie all over such a
 * frame, so none is searched for. */
static __always_inline s64 framed_stub_depth(struct capture *capture,
                                             const struct hotspot_config *config, u64 frame_size)
{
    const struct registers *registers = &capture->native.registers;
    u64 code = peek_bytes(capture, registers->pc);
    u64 fp_depth = registers->value[REGISTER_FP] - registers->value[REGISTER_SP];

    if (hotspot_code_jumps_to_handler(code))
        return -1;
    if (registers->pc == walker_of(capture)->code)
        return 0;
    if (code_frameless_depth(code) >= 0)
        return code_frameless_depth(code);
    if (fp_depth < frame_size && hotspot_stub_has_frame(capture, config))
        return (s64)fp_depth + 8;
    return hotspot_code_makes_room(code) ? 0 : (s64)frame_size - 8;
}

/* Whether the return address at `depth` is stale. While an exception is passed on, a register may
 * have the true one. */
static __always_inline bool is_overruled(struct capture *capture,
                                         const struct hotspot_config *config, u64 depth)
{
    const u64 *registers = capture->native.registers.value;
    u64 thrown_at = registers[HOTSPOT_REGISTER_THROWN_AT];

    return thrown_at != peek(capture, registers[REGISTER_SP] + depth) &&
           hotspot_is_return_address(capture, config, thrown_at);
}

static __always_inline int leave_framed_stub(struct capture *capture,
                                             const struct hotspot_config *config, u64 frame_size)
{
    s64 depth = framed_stub_depth(capture, config, frame_size);

    if (depth < 0 || !returns_at(capture, config, depth) || is_overruled(capture, config, depth))
        return WALK_BAD_FRAME;
    return hotspot_return_at_depth(capture, depth);
}

/* Whether the frame at `fp` returns from a call into this blob, so that it cannot be an old one. */
static __always_inline bool is_routines_frame(struct capture *capture,
                                              const struct hotspot_config *config, u64 fp)
{
    const struct registers *registers = &capture->native.registers;
    u64 pc = fp - registers->value[REGISTER_SP] < MAX_STUB_FRAME ? peek(capture, fp + 8) : 0;

    if (pc - config->code_start >= config->code_size)
        return false;

    u64 before = peek_bytes(capture, pc - 8), first = walker_of(capture)->code;
    u64 target = code_calls_register(before) ? peek_bytes(capture, pc - HOTSPOT_FAR_CALL_TARGET)
                                             : code_call_target(before, pc);

    return target - first <= registers->pc - first;
}

/* A routine that needs every register saves its frame pointer near the top of its own frame. */
GLOBAL int hotspot_restore_frame_pointer(struct capture *capture,
                                         const struct hotspot_config *config, u64 slot)
{
    NOT_NULL(capture && config);

    u64 word = peek_block(capture, slot);

    if (word - slot > MAX_ALIGNED_TOP || !is_routines_frame(capture, config, word))
        return 0;
    capture->native.registers.value[REGISTER_FP] = word;
    return 1;
}

GLOBAL int hotspot_routine_has_frame(struct capture *capture, const struct hotspot_config *config)
{
    NOT_NULL(capture && config);
    return is_routines_frame(capture, config, capture->native.registers.value[REGISTER_FP]);
}

GLOBAL int hotspot_leave_stub(struct capture *capture, const struct hotspot_config *config,
                              u64 frame_size, enum stub_kind kind)
{
    NOT_NULL(capture && config);

    const struct registers *registers = &capture->native.registers;
    u64 sp = registers->value[REGISTER_SP], fp = registers->value[REGISTER_FP];

    if (frame_size)
        return registers->interrupted ? leave_framed_stub(capture, config, frame_size)
                                      : hotspot_return_at_depth(capture, frame_size - 8);
    if (kind == STUB_ROUTINE && hotspot_routine_has_frame(capture, config))
        return hotspot_return_by_frame_pointer(capture);
    if (registers->interrupted) {
        /* An adapter holds the return address in a register while it moves the arguments. */
        if (kind == STUB_ADAPTER && peek(capture, sp) != registers->value[REGISTER_RESULT] &&
            hotspot_is_return_address(capture, config, registers->value[REGISTER_RESULT]))
            return return_to(capture, registers->value[REGISTER_RESULT], sp, fp);

        /* The JVM's own code calls some of them. */
        bool returns = returns_at(capture, config, 0) || follows_call(capture, peek(capture, sp));

        /* On the way to an exception's handler there is none, and a search would find the next. */
        if (hotspot_code_jumps_to_handler(peek_bytes(capture, registers->pc)) &&
            (!returns || is_overruled(capture, config, 0)))
            return WALK_BAD_FRAME;
        if (returns)
            return hotspot_return_at_depth(capture, 0);
        if (peek(capture, sp) == fp && returns_at(capture, config, 8))
            return hotspot_return_at_depth(capture, 8);
    }
    if (hotspot_stub_has_frame(capture, config))
        return hotspot_return_by_frame_pointer(capture);
    for (u64 i = 0; kind == STUB_ROUTINE && i < ALIGNED_FRAME_WORDS; i++)
        if (hotspot_restore_frame_pointer(capture, config, sp + 8 * i))
            return hotspot_return_by_frame_pointer(capture);
    for (u64 depth = 0; depth < 8ULL * STUB_SEARCH_WORDS && sp + depth != fp; depth += 8)
        if (returns_at(capture, config, depth))
            return return_to(capture, peek(capture, sp + depth), CALLER_SP(sp + depth), fp);
    return WALK_BAD_FRAME;
}
