/* The probes that a runtime wants for its statistics. */
#pragma once

#include "probe/slots.h"
#include "probe/actions.h"

/* Logs why, and returns false, if one cannot be placed. */
bool hooks_actions(const struct probe_spec *spec, size_t index, const struct probed_file *probed,
                   struct counter_slots *slots, struct sited_actions *actions);

bool hooks_has_slow_paths(enum runtime_id runtime, const struct probed_file *probed);
