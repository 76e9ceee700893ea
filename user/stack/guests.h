/* A guest is a runtime whose interpreter is another's script code. Its walker finds its state by a
 * reference on the stack, but a thread can hold one without running it. */
#pragma once

#include "model/functions.h"

/* If the sample has a guest's frames, and a whole stack with none of its interpreter's, returns a
 * copy without them, which the caller frees. Else null. */
struct sample_record *guests_drop_idle(const struct functions *functions,
                                       const struct sample_record *sample, size_t size);
