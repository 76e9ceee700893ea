/* What each kind of section does at its points. */
#pragma once

#include "model/functions.h"
#include "probe/points.h"

struct sited_action {
    struct code_site site;
    u32 semaphore_offset;
    struct probe_action action;
    bool is_hot;
};

struct sited_actions {
    ARRAY(struct sited_action) all;
};

/* Adds the actions of the spec's section at `index`. Fixed names go to `functions`. Logs why, and
 * returns false, if it cannot be done safely. */
bool actions_for_section(const struct probe_spec *spec, size_t index,
                         const struct probed_file *probed, struct functions *functions,
                         struct sited_actions *actions);

/* From the middle of a function, only its CFI says where the call began. False if there is none. */
bool action_anchor_at_call(const struct code_view *code, struct sited_action *sited);
