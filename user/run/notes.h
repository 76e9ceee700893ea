/* The notes that belong to no one event: of ticks, stacks, files and probes. */
#pragma once

#include "run/recording.h"

/* Replaces the recording's notes and those of its events. See struct notes for `earlier_counts`. */
void notes_gather(struct recording *recording, struct table *earlier_counts);
