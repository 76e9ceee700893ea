/* A dump, from a profile that has a sample for each thread and task. A task's has no tid. */
#pragma once

#include "base/buffer.h"
#include "profile/profile.h"

#define DUMP_LOCK_LABEL "holds_gil"
#define DUMP_PARENT_LABEL "awaited_by"

void dump_encode_text(const struct profile *profile, struct buffer *out);
void dump_encode_json(const struct profile *profile, struct buffer *out);
