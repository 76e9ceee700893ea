#include "profile/moments.h"

#include "base/table.h"

static int by_start(const void *left, const void *right)
{
    const struct moment *a = left, *b = right;

    return ORDER(a->start_ns, b->start_ns) ?: ORDER(b->ns, a->ns);
}

void moments_sort(struct moments *moments)
{
    array_sort(&moments->all, by_start);
}

static void merge(struct moment *into, const struct moment *next)
{
    u64 start_ns = into->start_ns, ns = into->ns + next->ns;

    if (hash_bytes(&next->start_ns, sizeof(next->start_ns)) % MAX(ns, 1) < next->ns)
        *into = *next;
    into->start_ns = start_ns;
    into->ns = ns;
}

static void merge_within_steps(struct moments *moments)
{
    SCOPED_TABLE struct table open = TABLE_OF(struct moment *);
    u64 step = moments->step_ns;
    struct moment *kept = moments->all.items;

    array_for_each (moment, &moments->all) {
        struct moment **last = table_put(&open, &(u32){moment->thread}, sizeof(u32), NULL);
        bool is_short = moment->ns < step;

        if (is_short && moments->are_calls) {
            moments->left_out++;
        } else if (is_short && *last && (*last)->start_ns / step == moment->start_ns / step) {
            merge(*last, moment);
        } else {
            *last = is_short ? kept : NULL;
            *kept++ = *moment;
        }
    }
    moments->all.count = kept - moments->all.items;
}

/* However many threads there are, a step that holds all the time merges no more. */
static void make_room(struct moments *moments)
{
    const u64 longest_step = 1ULL << 60;

    moments_sort(moments);
    for (moments->step_ns = moments->step_ns ?: FIRST_MOMENT_STEP_NS;; moments->step_ns *= 2) {
        merge_within_steps(moments);
        if (moments->all.count <= MAX_MOMENTS * 3 / 4 || moments->step_ns >= longest_step)
            break;
    }
}

void moments_add(struct moments *moments, struct moment moment)
{
    if (moments->all.count && moments->all.count % MAX_MOMENTS == 0)
        make_room(moments);
    if (moments->are_calls && moment.ns < moments->step_ns)
        moments->left_out++;
    else
        array_push(&moments->all, moment);
}

void moments_clear(struct moments *moments)
{
    array_free(&moments->all);
    moments->step_ns = moments->left_out = 0;
}
