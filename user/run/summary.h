/* What the user is told when a recording ends. */
#pragma once

#include "run/recording.h"

void summary_print(const struct recording *recording);

/* Only the notes that concern all events, for a live view that has shown the rest. */
void summary_print_notes(const struct recording *recording);

/* For a recording in periods, whose profiles are gone: its totals, notes and cost. */
void summary_print_totals(struct recording *recording);
