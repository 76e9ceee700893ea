/* Steps over the code that CPython compiles. It keeps no frame pointer, but its pieces jump to one
 * another, so it has one small frame. Above that lies the frame of the function that enters it, and
 * then a return address into the evaluator. */
#include "arch_runtimes.h"
#include "runtime/cpython_walker.h"

#define MAX_FRAME_WORDS 40
#define MAX_EVALUATOR_FRAME 4096
#define MAX_ENTRY_SIZE 4096

static __always_inline bool returns_to_evaluator(struct capture *capture,
                                                 const struct cpython_config *config, u64 slot)
{
    u64 word = peek_block(capture, slot);

    return (word - config->evaluator[0].start < config->evaluator[0].size ||
            word - config->evaluator[1].start < config->evaluator[1].size) &&
           code_ends_in_call(peek_bytes(capture, word - 8), word);
}

/* Before 3.15 the entry is generated too, just before the code that it calls. */
static __always_inline bool returns_to_entry(struct capture *capture, u64 slot)
{
    u64 word = peek_block(capture, slot), before = peek_bytes(capture, word - 8);

    return slot >= capture->native.registers.value[REGISTER_SP] &&
           (cpython_code_calls_executor(before) ||
            (code_call_target(before, word) - word < MAX_ENTRY_SIZE &&
             word - capture->native.registers.pc + (1 << 30) < 1U << 31));
}

/* Where the innermost frame has its return address, if the evaluator's is at `slot`. Else 0. */
GLOBAL u64 cpython_find_return(struct capture *capture, const struct cpython_config *config,
                               u64 slot)
{
    NOT_NULL(capture && config);
    if (!returns_to_evaluator(capture, config, slot))
        return 0;
    if (returns_to_entry(capture, slot - CPYTHON_LARGE_ENTRY_FRAME))
        return slot - CPYTHON_LARGE_ENTRY_FRAME;
    if (returns_to_entry(capture, slot - CPYTHON_SMALL_ENTRY_FRAME))
        return slot - CPYTHON_SMALL_ENTRY_FRAME;
    return slot - capture->native.registers.value[REGISTER_SP] < CPYTHON_LARGE_ENTRY_FRAME ? slot
                                                                                           : 0;
}

/* The evaluator may need its frame pointer. Code that takes that register saves it first. */
static __always_inline int return_at(struct capture *capture, u64 slot)
{
    struct registers *registers = &capture->native.registers;
    u64 saved = peek_block(capture, slot - 8);

    if (registers->value[REGISTER_FP] - slot > MAX_EVALUATOR_FRAME &&
        saved - slot <= MAX_EVALUATOR_FRAME)
        registers->value[REGISTER_FP] = saved;
    registers->by_frame_pointer = false;
    capture_last_native_frame(capture)->flags |= FRAME_DISPATCH;
    return step_to_caller(registers, peek_block(capture, slot), CALLER_SP(slot));
}

GLOBAL int cpython_step(struct capture *capture, const struct runtime_config *given)
{
    NOT_NULL(capture && given);

    const struct cpython_config *config = config_of(given);
    const struct registers *registers = &capture->native.registers;
    u64 sp = registers->value[REGISTER_SP];

    if (cpython_code_ends_perf_trampoline(peek_bytes(capture, registers->pc - 2))) {
        if (capture->native.registers.value[REGISTER_FP] == sp)
            capture->native.registers.value[REGISTER_FP] = peek_block(capture, sp);
        return return_at(capture, sp + 8);
    }
    for (u64 i = 0; i < MAX_FRAME_WORDS && config->evaluator[0].size; i++) {
        u64 slot = cpython_find_return(capture, config, sp + 8 * i);

        if (slot)
            return return_at(capture, slot);
    }
    return WALK_NOT_FOUND;
}
