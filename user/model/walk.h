/* The frames of one native or script stack, as a walker has found them. */
#pragma once

#include "record.h"

/* The function of a timed call: always shown, and without what is inlined at its start. */
#define FRAME_CALLED 0x40

/* Leaf first. */
struct walk {
    struct frame *frames;
    size_t count;
    enum walk_status status;
};
