#include "event/list.h"

/* In the order of the summary. The first is the default. */
#define FOR_EACH_EVENT(X) X(cpu) X(wall) X(tasks) X(calls) X(objects) X(heap) X(rss) X(vmem)

#define DECLARE(name) extern const struct event_ops name##_event;
#define LIST(name) &name##_event,

FOR_EACH_EVENT(DECLARE)

const struct event_ops *const event_list[] = {FOR_EACH_EVENT(LIST)};
const size_t event_count = COUNT_OF(event_list);

_Static_assert(COUNT_OF(event_list) <= MAX_EVENTS, "raise MAX_EVENTS");

event_set event_bit(const struct event_ops *ops)
{
    event_set bit = 0;

    for (size_t i = 0; i < event_count; i++)
        bit |= (event_set)(event_list[i] == ops) << i;
    return bit;
}

char *event_list_names(const char *after_first, const char *before_last)
{
    struct buffer names = {0};

    buffer_printf(&names, "%s%s", event_list[0]->name, after_first);
    for (size_t i = 1; i < event_count; i++)
        buffer_printf(&names, "%s%s", i + 1 < event_count ? ", " : before_last,
                      event_list[i]->name);
    return buffer_text(&names);
}
