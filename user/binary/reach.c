#include "binary/derived_rules.h"

#include "binary/stack_effect.h"

#define MAX_SEARCH_STEPS 4096

enum reach code_reach(const struct elf_file *file, u32 from, u32 to)
{
    SCOPED_TABLE struct table seen = {0}; /* offsets; their ids make it the queue too */
    struct stack_effect effect;
    enum reach reach = REACH_NEVER;

    table_intern(&seen, &from, sizeof(from), NULL);
    for (u32 id = 0; id < table_count(&seen) && reach != REACH_SURELY; id++) {
        u32 offset = table_u32_key(&seen, id);

        if (id >= MAX_SEARCH_STEPS || !stack_effect_at(file, offset, &effect)) {
            reach = REACH_PERHAPS;
            continue;
        }
        reach = to - offset < effect.length         ? REACH_SURELY
                : effect.flow == FLOW_COMPUTED_JUMP ? REACH_PERHAPS
                                                    : reach;
        if (effect.flow < FLOW_JUMP)
            table_intern(&seen, &(u32){offset + effect.length}, sizeof(u32), NULL);
        if (effect.flow == FLOW_JUMP || effect.flow == FLOW_BRANCH)
            table_intern(&seen, &effect.target, sizeof(u32), NULL);
    }
    return reach;
}
