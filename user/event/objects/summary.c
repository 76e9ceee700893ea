/* The summary's tables of the variables that hold the most. */
#include "event/objects/objects.h"

#include "base/log.h"
#include "profile/describe.h"

#define SHOWN_VARIABLES 8

struct holder {
    u32 variable; /* a function of the profile */
    u64 objects, bytes;
    u64 largest_bytes; /* of one path below it, which is this sample */
    u32 largest;
};

struct holders {
    ARRAY(struct holder) all;
};

static int largest_first(const void *left, const void *right)
{
    const struct holder *a = left, *b = right;

    return ORDER(b->bytes, a->bytes) ?: ORDER(a->variable, b->variable);
}

/* The count of objects is the value before the bytes. */
static struct holders rank_holders(const struct profile *profile, enum object_value space)
{
    SCOPED_TABLE struct table by_variable = TABLE_OF(struct holder);
    struct holders holders = {0};

    for (u32 id = 0; id < profile_sample_count(profile); id++) {
        struct profile_sample sample = profile_sample(profile, id);
        u32 variable =
            profile_location(profile, sample.locations[sample.location_count - 1])->lines->function;
        struct holder *holder = table_put(&by_variable, &variable, sizeof(variable), NULL);
        u64 bytes = sample.values[space];

        holder->variable = variable;
        holder->objects += sample.values[space - 1];
        holder->bytes += bytes;
        if (bytes > holder->largest_bytes)
            holder->largest_bytes = bytes, holder->largest = id;
    }
    table_for_each (const struct holder, holder, &by_variable)
        if (holder->bytes)
            array_push(&holders.all, *holder);
    array_sort(&holders.all, largest_first);
    return holders;
}

static void print_holders(const struct profile *profile, enum object_value space,
                          const char *heading)
{
    SCOPED struct holders holders = rank_holders(profile, space);

    for (size_t i = 0; i < MIN(holders.all.count, SHOWN_VARIABLES); i++) {
        const struct holder *holder = &holders.all.items[i];
        struct profile_sample sample = profile_sample(profile, holder->largest);
        SCOPED char *path = profile_describe_stack(profile, &sample);

        if (i == 0) {
            log_plain("%s", "");
            log_plain("  %11s  %11s  %s, by variable, with its largest path", "bytes", "objects",
                      heading);
        }
        log_plain("  %11s  %11s  %s", units_size(holder->bytes).text,
                  units_count(holder->objects).text, path);
    }
}

void objects_print_tables(const void *self)
{
    const struct profile *profile = ((const struct event *)self)->profile;

    print_holders(profile, LIVE_SPACE, "objects that are held");
    print_holders(profile, GROWTH_SPACE, "growth of objects");
}

void objects_find_growth(const void *self, struct growth *growth)
{
    const struct profile *profile = ((const struct event *)self)->profile;
    SCOPED struct holders holders = rank_holders(profile, GROWTH_SPACE);

    array_for_each (holder, &holders.all)
        growth->total += holder->bytes;
    if (!holders.all.count)
        return;
    growth->largest = holders.all.items->bytes;
    growth->owner = alloc_printf(
        "held by %s",
        profile_string(profile, profile_function(profile, holders.all.items->variable)->name));
}
