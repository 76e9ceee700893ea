/* --fail-above: a comparison as a gate. */
#include "cli/report.h"

#include "base/log.h"
#include "profile/describe.h"
#include "profile/hottest.h"
#include "profile/noise.h"

#define SHOWN_FAILURES 5

struct gate {
    const struct profile *profile;
    struct noise noise;
    double percent;
    size_t failures;
};

static bool fails(const struct gate *gate, s64 before, s64 after)
{
    return (double)(after - before) > gate->percent / 100 * (double)gate->noise.total_before &&
           !noise_covers(&gate->noise, before, after);
}

static void tell(struct gate *gate, const char *what, s64 before, s64 after)
{
    const struct profile *profile = gate->profile;

    if (++gate->failures <= SHOWN_FAILURES)
        log_error("%s grew from %s to %s, which is more than --fail-above %g%% of the old total",
                  what, profile_describe_value(profile, profile->default_sample_type, before).text,
                  profile_describe_value(profile, profile->default_sample_type, after).text,
                  gate->percent);
}

bool report_passes_gate(const struct profile *profile, double percent)
{
    struct gate gate = {profile, noise_of(profile), percent, 0};
    SCOPED struct changes changes;

    if (fails(&gate, gate.noise.total_before, gate.noise.total_after))
        tell(&gate, "the total", gate.noise.total_before, gate.noise.total_after);
    profile_rank_changes(profile, profile->default_sample_type, RANK_BY_SCRIPT_OR_LEAF, &changes);
    array_for_each (row, &changes.shares) {
        SCOPED char *function = profile_describe_function(profile, row->after.function);

        if (fails(&gate, row->before.self, row->after.self))
            tell(&gate, function, row->before.self, row->after.self);
        else if (fails(&gate, row->before.total, row->after.total))
            tell(&gate, function, row->before.total, row->after.total);
    }
    if (gate.failures > SHOWN_FAILURES)
        log_info("so did %zu more functions", gate.failures - SHOWN_FAILURES);
    return !gate.failures;
}
