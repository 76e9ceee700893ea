#include "profile/filter.h"

#include "base/buffer.h"

static bool has_value(const struct profile *profile, u32 label_set,
                      const struct condition *condition)
{
    const struct profile_label *label = profile_find_label(profile, label_set, condition->key);
    SCOPED char *number = label && !label->text ? alloc_printf("%ld", label->number) : NULL;

    return strcmp(number ?: profile_string(profile, label ? label->text : 0), condition->value) ==
           0;
}

static bool has_a_wanted_value(const struct filter *filter, const struct profile *profile,
                               u32 label_set, const char *key)
{
    array_for_each (condition, &filter->conditions)
        if (!condition->is_negated && strcmp(condition->key, key) == 0 &&
            has_value(profile, label_set, condition))
            return true;
    return false;
}

bool filter_passes(const struct filter *filter, const struct profile *profile, u32 label_set)
{
    array_for_each (condition, &filter->conditions)
        if (condition->is_negated ? has_value(profile, label_set, condition)
                                  : !has_a_wanted_value(filter, profile, label_set, condition->key))
            return false;
    return true;
}

static bool has_failed(void *failures, u32 label_set)
{
    return ((const bool *)failures)[label_set];
}

void filter_apply(const struct filter *filter, struct profile *profile)
{
    SCOPED bool *failures = alloc_zeroed(table_count(&profile->label_sets) * sizeof(bool));

    for (u32 set = 0; set < table_count(&profile->label_sets); set++)
        failures[set] = !filter_passes(filter, profile, set);
    profile_clear_values(profile, filter->conditions.count ? UINT32_MAX : 0, has_failed, failures);
}

char *filter_describe(const struct filter *filter, const struct profile *profile)
{
    struct buffer text = {0};

    buffer_add_text(&text, profile_sample_count(profile) ? "only the samples that pass"
                                                         : "no sample passes");
    array_for_each (condition, &filter->conditions)
        buffer_printf(&text, " --filter %s%s=%s", condition->key, condition->is_negated ? "!" : "",
                      condition->value);
    buffer_add_text(&text, profile_sample_count(profile)
                               ? " are kept"
                               : "; leave it out to see which labels there are");
    return buffer_text(&text);
}
