/* For guests that a compiled function of their host calls, one for each of its frames: puts them in
 * their places. Some are known from the host's code, and a walker has found the others. */
#pragma once

#include "model/functions.h"
#include "stack/merge.h"

/* One call, which may be inlined. */
struct placed_call {
    const struct frame *frame;
    const struct function *function; /* null for native code, and for what is not known */
    bool is_guest;
};

struct placed_calls {
    ARRAY(struct placed_call) all; /* from the leaf on */
};

/* Returns false if the stack calls no guest. It leaves out the frames of the guests' interpreter,
 * and the guests that their own tracebacks leave out. */
bool called_guests_place(const struct functions *functions, const struct walk *native,
                         const struct walk *script, struct placed_calls *calls);
