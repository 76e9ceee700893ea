/* The event objects: what holds a runtime's heap, by the paths of references that lead there. */
#pragma once

#include "event/list.h"
#include "event/objects/readings.h"

enum object_value {
    LIVE_OBJECTS,
    LIVE_SPACE,
    GROWTH_OBJECTS,
    GROWTH_SPACE,
};

struct objects {
    struct event event;
    struct object_readings readings;
};

/* Gives a context's reading its sizes from the last walk, if there has been one. */
void objects_add_sizes(const struct objects *objects, const struct process *process,
                       enum runtime_id runtime, struct reading *reading);

void objects_print_tables(const void *self);
void objects_find_growth(const void *self, struct growth *growth);
