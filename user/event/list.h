/* Every event that there is. */
#pragma once

#include "event/event.h"

/* A bit for each, by its place in the list. */
typedef u32 event_set;

extern const struct event_ops *const event_list[];
extern const size_t event_count;

/* The command line and the statistics have rules that name these. */
extern const struct event_ops cpu_event, calls_event, objects_event, heap_event;

event_set event_bit(const struct event_ops *ops);

/* Their names with commas between, for a message. The caller frees it. */
char *event_list_names(const char *after_first, const char *before_last);
