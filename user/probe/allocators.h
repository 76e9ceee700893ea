/* The probes on allocators that the tracer knows. */
#pragma once

#include "probe/actions.h"

/* malloc and its relatives, and C++'s new and delete. */
extern const struct allocator malloc_family;

bool allocator_is_in(const struct allocator *allocator, const struct probed_file *probed);

/* Logs why, and returns false, if one of its functions cannot be probed safely. */
bool allocator_actions(const struct probe_spec *spec, size_t index,
                       const struct probed_file *probed, struct sited_actions *actions);

/* Adds `leaving` wherever the function's result is seen, with that for its address. Returns null,
 * or why it cannot be done. */
const char *allocator_add_returns(const struct probed_file *probed, u32 function,
                                  bool writes_matter, struct probe_action leaving,
                                  struct sited_actions *actions);
