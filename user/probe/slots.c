#include "probe/slots.h"

#include "base/log.h"

#include <string.h>

void slots_init(struct counter_slots *slots)
{
    *slots = (struct counter_slots){
        .names = {
            [SLOT_ALLOCS] = "allocs", [SLOT_ALLOC_BYTES] = "alloc_bytes", [SLOT_FREES] = "frees"}};
}

u8 slots_find(const struct counter_slots *slots, const char *name)
{
    for (int slot = 0; slot < COUNTER_SLOTS && slots->names[slot]; slot++)
        if (strcmp(slots->names[slot], name) == 0)
            return slot;
    return NO_SLOT;
}

u8 slots_claim(struct counter_slots *slots, const char *name)
{
    u8 found = slots_find(slots, name);

    for (int slot = 0; found == NO_SLOT && slot < COUNTER_SLOTS; slot++) {
        if (!slots->names[slot]) {
            slots->names[slot] = name;
            found = slot;
        }
    }
    if (found == NO_SLOT)
        log_warning("the statistics have room for %d counters, and leave out %s", COUNTER_SLOTS,
                    name);
    return found;
}
