#include "profile/levels.h"

#include "base/clock.h"
#include "base/text.h"

/* A period's start is its predecessor's end, but for the jitter of reading two clocks. */
#define SEAM_NS (20 * NS_PER_MS)

struct held_levels {
    struct combination copy;
    u64 start;
    u64 end;
    s64 boot;  /* 0 if the profile does not say */
    u32 lasts; /* a bit for each sample type; of these the last counts, and of peaks the highest */
    u32 peaks;
    struct table processes;
    u32 *process_of; /* by label set; TABLE_NONE if it names none */
};

/* Its totals by sample type. */
struct process_levels {
    s64 totals[MAX_SAMPLE_TYPES];
    u32 outdated; /* a bit for each type */
};

static u32 identify_process(struct held_levels *held, u32 label_set)
{
    static const char *const keys[] = {"pid",     "instance",         "container",
                                       "process", PROFILE_BOOT_LABEL, PROFILE_SINCE_LABEL};
    const struct profile *profile = held->copy.profile;
    const struct profile_label *boot = profile_find_label(profile, label_set, PROFILE_BOOT_LABEL);
    SCOPED struct buffer key = {0};

    if (!profile_find_label(profile, label_set, "pid"))
        return TABLE_NONE;
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        const struct profile_label *label = profile_find_label(profile, label_set, keys[i]);

        buffer_printf(&key, "%ld %s\n", label ? label->number : 0,
                      profile_string(profile, label ? label->text : 0));
    }
    held->boot = boot ? boot->number : held->boot;
    return table_intern(&held->processes, key.data, key.size, NULL);
}

static void total_by_process(struct held_levels *held)
{
    const struct profile *profile = held->copy.profile;

    held->process_of = alloc_zeroed((table_count(&profile->label_sets) + 1) * sizeof(u32));
    for (u32 set = 0; set < table_count(&profile->label_sets); set++)
        held->process_of[set] = identify_process(held, set);
    profile_for_each_sample (sample, profile) {
        u32 process = held->process_of[sample.label_set];

        for (u32 type = 0; process != TABLE_NONE && type < profile->sample_type_count; type++)
            ((struct process_levels *)table_value(&held->processes, process))->totals[type] +=
                sample.values[type];
    }
}

static bool is_next_period(const struct held_levels *earlier, const struct held_levels *later)
{
    return earlier->start < earlier->end && later->start > earlier->start &&
           later->start + SEAM_NS >= earlier->end && later->start <= earlier->end + SEAM_NS &&
           (!later->boot || later->boot == earlier->boot);
}

/* Decides between two profiles of the same event, of which `later` does not end first. */
static void compare(struct held_levels *earlier, struct held_levels *later)
{
    /* With no label for the machine, two processes at one time are two, whatever their pids. */
    bool may_share = earlier->boot || (later->start + SEAM_NS >= earlier->end && earlier->start);

    for (u32 id = 0; id < table_count(&earlier->processes); id++) {
        size_t size;
        const void *key = table_key(&earlier->processes, id, &size);
        struct process_levels *old = table_value(&earlier->processes, id);
        struct process_levels *new = may_share ? table_get(&later->processes, key, size) : NULL;

        /* A process that has nothing left, or has ended, is missing from the next period. */
        if (new || is_next_period(earlier, later))
            old->outdated |= earlier->lasts;
        for (u32 type = 0; new &&type < MAX_SAMPLE_TYPES; type++)
            if (earlier->peaks >> type & 1)
                (old->totals[type] > new->totals[type] ? new : old)->outdated |= 1U << type;
    }
}

struct clearing {
    const struct held_levels *held;
    u32 type;
};

static bool is_outdated(void *context, u32 label_set)
{
    const struct clearing *clearing = context;
    u32 id = clearing->held->process_of[label_set];
    const struct process_levels *process =
        id == TABLE_NONE ? NULL : table_value(&clearing->held->processes, id);

    return process && (process->outdated >> clearing->type & 1);
}

/* Its times and processes stay, as it may outdate a profile that is still to come. */
static void drop_outdated(struct levels *levels, struct held_levels *held)
{
    struct profile *profile = held->copy.profile;
    u32 count = profile ? profile_sample_count(profile) : 0, types = 0;

    for (u32 id = 0; count && id < table_count(&held->processes); id++)
        types |= ((struct process_levels *)table_value(&held->processes, id))->outdated;
    levels->has_dropped_some |= types != 0;
    for (u32 type = 0; type < MAX_SAMPLE_TYPES; type++)
        profile_clear_values(profile, types & 1U << type, is_outdated,
                             &(struct clearing){held, type});
    if (profile && !profile_sample_count(profile))
        combination_free(&held->copy);
}

static bool counts_since_the_attach(const struct profile *profile)
{
    return table_count(&profile->label_sets) && profile_find_label(profile, 0, PROFILE_SINCE_LABEL);
}

void levels_take(struct levels *levels, struct profile *part)
{
    struct held_levels held = {.start = part->start_time_ns,
                               .end = part->start_time_ns + part->duration_ns,
                               .processes = TABLE_OF(struct process_levels)};

    for (u32 type = 0; type < part->sample_type_count; type++) {
        const char *name = profile_string(part, part->sample_types[type].name);

        if (profile_is_level(part, type) || counts_since_the_attach(part))
            *(text_starts_with(name, "peak_") ? &held.peaks : &held.lasts) |= 1U << type;
    }
    if (!held.lasts && !held.peaks)
        return;
    combination_add(&held.copy, part, false, NULL);
    held.copy.profile->comments.count = held.copy.profile->duration_ns = 0;
    total_by_process(&held);
    levels->nameless_parts += profile_sample_count(part) && !table_count(&held.processes);
    profile_clear_values(held.copy.profile, ~(held.lasts | held.peaks), NULL, NULL);
    profile_clear_values(part, held.lasts | held.peaks, NULL, NULL);
    array_for_each (entry, &levels->held) {
        struct held_levels *other = *entry;

        if (other->end <= held.end)
            compare(other, &held);
        else
            compare(&held, other);
        if (other->copy.profile)
            drop_outdated(levels, other);
    }
    drop_outdated(levels, &held);
    array_push(&levels->held, alloc_copy(&held, sizeof(held)));
}

enum combine_result levels_add_to(const struct levels *levels, struct combination *sum)
{
    enum combine_result result = COMBINED;

    array_for_each (held, &levels->held)
        if ((*held)->copy.profile && result == COMBINED)
            result = combination_add(sum, (*held)->copy.profile, false, NULL);
    return result;
}

void levels_free(struct levels *levels)
{
    array_for_each (held, &levels->held) {
        combination_free(&(*held)->copy);
        table_free(&(*held)->processes);
        free((*held)->process_of);
        free(*held);
    }
    array_free(&levels->held);
}
