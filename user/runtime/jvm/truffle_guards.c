/* Tells which inlined guest an instruction of Truffle's code belongs to.
 *
 * The next position in the table will not do. A hot loop may have none, and the rare paths of all
 * the inlined functions lie together at the end. But each guard leads to a deoptimisation, which
 * describes the last point before it at which the interpreter could take over. */
#include "runtime/jvm/compiled.h"

#include "binary/stack_effect.h"

#define MAX_HOT_INSTRUCTIONS 512
#define MAX_RARE_INSTRUCTIONS 48
#define LONGEST_INSTRUCTION 16

/* The flag of a position from which a bytecode is run again. */
#define IS_DEOPTIMISATION 1

/* Sets `target` to an offset in the code. */
static bool decode(const struct compiled *compiled, s32 offset, struct stack_effect *effect)
{
    u8 bytes[LONGEST_INSTRUCTION];

    if (!memory_read(compiled->java.memory, compiled->code + offset, bytes, sizeof(bytes)) ||
        !stack_effect_at(&(struct elf_file){.image = bytes, .size = sizeof(bytes)}, 0, effect))
        return false;
    effect->target += offset;
    return effect->flow <= FLOW_JUMP;
}

static struct hotspot_position position_at(const struct compiled *compiled, s32 offset)
{
    struct hotspot_position next = compiled_position_after(compiled, offset - 1);

    return next.end == offset ? next : (struct hotspot_position){0};
}

static struct hotspot_position deoptimisation_at(const struct compiled *compiled, s32 offset)
{
    struct stack_effect effect;

    for (int count = 0; count < MAX_RARE_INSTRUCTIONS && decode(compiled, offset, &effect) &&
                        effect.flow != FLOW_BRANCH;
         count++) {
        offset = effect.flow == FLOW_JUMP ? (s32)effect.target : offset + effect.length;
        if (effect.flow != FLOW_CALL)
            continue;

        struct hotspot_position position = position_at(compiled, offset);

        if (position.flags & IS_DEOPTIMISATION)
            return position;
        break;
    }
    return (struct hotspot_position){0};
}

/* The compiler lays the likely path out straight. Each loop is taken to go round once more. */
struct hotspot_position truffle_likely_position(const struct compiled *compiled, s32 offset)
{
    struct hotspot_position position = position_at(compiled, offset);
    struct stack_effect effect;
    s32 lowest = offset;

    for (int count = 0;
         !position.scope && count < MAX_HOT_INSTRUCTIONS && decode(compiled, offset, &effect);
         count++) {
        s32 target = (s32)effect.target;

        if (effect.flow == FLOW_BRANCH)
            position = deoptimisation_at(compiled, target);
        offset = effect.flow == FLOW_JUMP || (effect.flow == FLOW_BRANCH && target < lowest)
                     ? target
                     : offset + effect.length;
        lowest = MIN(lowest, offset);
        if (!position.scope)
            position = position_at(compiled, offset);
    }
    return position;
}
