/* The sampled pages that are still there, each with the stack that brought it in. */
#pragma once

#include "event/event.h"

struct residents {
    struct table by_image; /* of struct ranges */
    size_t range_count;
    u64 unkept_bytes; /* for lack of room */
};

void residents_init(struct residents *residents);
void residents_free(struct residents *residents);

void residents_take(struct residents *residents, const struct pages_record *record);

/* For a program that has ended or was replaced. */
void residents_forget(struct residents *residents, u64 image);

/* Adds what is resident to one column of the event's sums. */
void residents_read(const struct residents *residents, struct event *event, size_t column);

void residents_keep_stacks(const struct residents *residents, struct sweep *sweep);
