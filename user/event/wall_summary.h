/* What the event wall shares with its summary. */
#pragma once

#include "wall_time.h"

extern const char *const wall_state_names[WALL_STATE_COUNT];

void wall_print_tables(const void *self);
