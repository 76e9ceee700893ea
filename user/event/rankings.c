#include "event/rankings.h"

#include "base/log.h"

#include "base/text.h"
#include "base/units.h"
#include "profile/hottest.h"
#include "profile/paths.h"
#include "profile/describe.h"

#include <stdio.h>

#define SHOWN_FUNCTIONS 8
#define SHOWN_LINES 5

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

static void print_lines(const struct profile *profile, enum rank_by by, struct sample_choice choice)
{
    SCOPED struct line_shares lines;

    profile_rank_lines(profile, profile->default_sample_type, by, choice, &lines);
    for (size_t i = 0; i < MIN(lines.all.count, SHOWN_LINES); i++) {
        SCOPED char *line = profile_describe_line(profile, lines.all.items[i].line);

        if (i == 0) {
            log_plain("%s", "");
            log_plain("  %6s  hottest lines", "self");
        }
        log_plain("  %6s  %s", amount(lines.all.items[i].value, lines.total, false).text, line);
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
    print_lines(profile, RANK_BY_SCRIPT_OR_LEAF, ALL_SAMPLES);
}

static void print_by_user(const struct profile *profile, u32 sample_type, const char *what,
                          const char *coverage, bool in_bytes, struct sample_choice choice)
{
    SCOPED char *heading = alloc_printf("%s%s, by function", what, coverage);
    SCOPED struct ranking ranking;

    profile_rank_chosen(profile, sample_type, RANK_BY_USER, choice, &ranking);
    print_ranking(profile, &ranking, heading, in_bytes);
}

void rankings_print_largest(const struct profile *profile, u32 sample_type, const char *what,
                            const char *coverage)
{
    print_by_user(profile, sample_type, what, coverage, true, ALL_SAMPLES);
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

void rankings_print_shares(const struct profile *profile, const char *what, const char *coverage,
                           struct sample_choice choice)
{
    print_by_user(profile, profile->default_sample_type, what, coverage, false, choice);
    print_lines(profile, RANK_BY_USER, choice);
}

static int by_total(const void *left, const void *right)
{
    const struct function_share *a = left, *b = right;

    return ORDER(b->total, a->total) ?: ORDER(a->function, b->function);
}

/* Most tasks end in the same few calls of a library, and begin in them too. */
static bool is_of_a_library(const struct profile *profile, u32 id)
{
    static const char *const folders[] = {"/src/runtime/", "/src/internal/", "/src/sync/",
                                          "/pkg/mod/"};
    const struct profile_function *function = profile_function(profile, id);
    const char *file = profile_string(profile, function->file);

    for (size_t i = 0; i < COUNT_OF(folders); i++)
        if (strstr(file, folders[i]))
            return true;
    return path_in_library(file) != file || function->kind == FUNCTION_MARKER ||
           text_starts_with(profile_string(profile, function->name), "runtime.");
}

void rankings_print_awaiting(const struct profile *profile)
{
    SCOPED struct ranking ranking;
    size_t shown = 0;

    profile_rank_functions(profile, profile->default_sample_type, RANK_BY_LEAF, &ranking);
    array_sort(&ranking.shares, by_total);
    array_for_each (share, &ranking.shares) {
        if (!share->total || is_of_a_library(profile, share->function) || shown == SHOWN_FUNCTIONS)
            continue;

        SCOPED char *function = profile_describe_function(profile, share->function);

        if (!shown++) {
            log_plain("%s", "");
            log_plain("    elapsed  the program's own functions, with all that they await");
        }
        log_plain("  %9s  %s", units_duration(share->total).text, function);
    }
    rankings_print_shares(profile, "elapsed time of all tasks", "", ALL_SAMPLES);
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
