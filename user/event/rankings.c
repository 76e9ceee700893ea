#include "event/rankings.h"

#include "base/log.h"

#include "base/units.h"
#include "profile/hottest.h"
#include "profile/describe.h"

#include <stdio.h>

#define SHOWN_FUNCTIONS 8

static struct short_text amount(u64 value, u64 total, bool in_bytes)
{
    struct short_text out;

    snprintf(out.text, sizeof(out.text), "%5.1f%%", units_percent(value, total));
    return in_bytes ? units_size(value) : out;
}

static void print_ranking(const struct profile *profile, const struct ranking *ranking,
                          const char *heading, bool in_bytes)
{
    int width = in_bytes ? 11 : 6;

    for (size_t i = 0;
         i < MIN(ranking->shares.count, SHOWN_FUNCTIONS) && ranking->shares.items[i].self; i++) {
        const struct function_share *share = &ranking->shares.items[i];
        SCOPED char *function = profile_describe_function(profile, share->function);

        if (i == 0) {
            log_plain("%s", "");
            log_plain("  %*s  %*s  %s", width, "self", width, "total", heading);
        }
        log_plain("  %*s  %*s  %s", width, amount(share->self, ranking->total, in_bytes).text,
                  width, amount(share->total, ranking->total, in_bytes).text, function);
    }
}

void rankings_print_hottest(const struct profile *profile)
{
    SCOPED struct ranking scripts, all;

    profile_rank_functions(profile, profile->default_sample_type, RANK_BY_SCRIPT, &scripts);
    profile_rank_functions(profile, profile->default_sample_type, RANK_BY_LEAF, &all);
    if (memcmp(scripts.shares.items, all.shares.items,
               MIN(all.shares.count, SHOWN_FUNCTIONS) * sizeof(*all.shares.items)) != 0)
        print_ranking(profile, &scripts, "hottest script functions, with the native code they call",
                      false);
    print_ranking(profile, &all, "hottest functions", false);
}

static void print_by_user(const struct profile *profile, u32 sample_type, const char *what,
                          const char *coverage, bool in_bytes)
{
    SCOPED char *heading = alloc_printf("%s%s, by function", what, coverage);
    SCOPED struct ranking ranking;

    profile_rank_functions(profile, sample_type, RANK_BY_USER, &ranking);
    print_ranking(profile, &ranking, heading, in_bytes);
}

void rankings_print_largest(const struct profile *profile, u32 sample_type, const char *what,
                            const char *coverage)
{
    print_by_user(profile, sample_type, what, coverage, true);
}

void rankings_find_growth(const struct profile *profile, u32 sample_type, const char *how,
                          struct growth *growth)
{
    SCOPED struct ranking ranking;

    profile_rank_functions(profile, sample_type, RANK_BY_USER, &ranking);
    if (!ranking.shares.count)
        return;

    SCOPED char *function = profile_describe_function(profile, ranking.shares.items->function);

    *growth = (struct growth){ranking.total, ranking.shares.items->self,
                              alloc_printf("%s %s", how, function)};
}

void rankings_print_shares(const struct profile *profile, const char *what, const char *coverage)
{
    print_by_user(profile, profile->default_sample_type, what, coverage, false);
}

void rankings_end_threads(struct thread_list *threads)
{
    if (threads->all.count > SHOWN_THREADS)
        log_plain("  and %zu more threads", threads->all.count - SHOWN_THREADS);
    array_free(&threads->all);
}

void rankings_print_threads(const struct threads *all, enum thread_count bytes,
                            enum thread_count events, const char *bytes_name,
                            const char *events_name, const char *coverage)
{
    struct thread_list threads = threads_ranked(all, bytes);

    for (size_t i = 0; i < MIN(threads.all.count, SHOWN_THREADS); i++) {
        const struct thread *thread = threads.all.items[i].thread;

        if (i == 0) {
            log_plain("%s", "");
            log_plain("  %11s  %11s      tid  thread%s%s", bytes_name, events_name,
                      *coverage ? "," : "", coverage);
        }
        log_plain("  %11s  %11s  %7u  %s", units_size(thread->counts[bytes]).text,
                  units_count(thread->counts[events]).text, thread->key.tid, thread_name(thread));
    }
    rankings_end_threads(&threads);
}
