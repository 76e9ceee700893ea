#include "cli/summary.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/units.h"
#include "kernel/support.h"
#include "profile/hottest.h"

#define SHOWN_FUNCTIONS 8
#define SHOWN_THREADS 8
#define MAX_NAME_WIDTH 100

static void note(struct profile *profile, u64 count, const char *noun, const char *what)
{
    if (!count)
        return;

    char *text =
        alloc_printf("%s %s%s %s", units_count(count).text, noun, units_plural(count), what);

    array_push(&profile->comments, profile_add_string(profile, text));
    free(text);
}

void summary_note_faults(struct profile *profile, const struct totals *totals, u32 frequency)
{
    static const char *const causes[WALK_STATUS_COUNT] = {
        [WALK_TRUNCATED] = "cut at the depth limit: [truncated]",
        [WALK_DEFERRED] = "in newly loaded code that could not be unwound in time: [unwind failed]",
        [WALK_NO_UNWIND_INFO] = "in code with no .eh_frame and no frame pointer: [unwind failed]",
        [WALK_UNREADABLE] = "with memory that could not be read: [unwind failed]",
        [WALK_BAD_FRAME] =
            "caught while a frame was changing, or with a damaged one: [unwind failed]",
        [WALK_NOT_ATTACHED] = "with no script frames, from before the interpreter was found",
    };

    note(profile, totals->lost - totals->kernel.untracked_ticks, "sample",
         "lost because the tracer fell behind; lower -F");
    note(profile, totals->kernel.untracked_ticks, "sample",
         "lost because there were too many threads");
    for (int status = 0; status < WALK_STATUS_COUNT; status++)
        if (causes[status])
            note(profile, totals->by_status[status], "stack", causes[status]);
    note(profile, totals->unknown_functions, "stack",
         "with a script function whose name could not be read: [unknown function]");
    note(
        profile, totals->repeated, "sample",
        "reused the thread's previous stack, because walking each would slow the target; lower -F");
    note(profile, totals->kernel.untracked_processes, "fork",
         "not followed because there were too many processes");
    note(profile, totals->kernel.lost_events, "event", "of fork, exec or exit lost");
    note(profile, totals->files_without_room, "file",
         "unwound by frame pointer: no room for more tables");
    note(profile, totals->rules_without_room, "unwind row", "dropped: no room for more rules");
    if (kernel_max_frequency() < frequency)
        note(
            profile, kernel_max_frequency(), "sample",
            "a second became the kernel's limit while recording, so CPU time is too low; lower -F");
}

static void print_function(const struct profile *profile, const struct function_share *share,
                           s64 total)
{
    const struct profile_function *function = profile_function(profile, share->function);
    const char *name = profile_string(profile, function->name);
    const char *file = text_base_name(profile_string(
        profile, function->kind == FUNCTION_SCRIPT ? function->file : function->binary));
    struct buffer place = {0};

    if (function->kind == FUNCTION_SCRIPT)
        buffer_printf(&place, "  %s:%u", file, function->first_line);
    else if (*file && !text_starts_with(name, file))
        buffer_printf(&place, "  %s", file);
    log_plain("  %5.1f%%  %5.1f%%  %.*s%s%s", units_percent(share->self, total),
              units_percent(share->total, total), MAX_NAME_WIDTH, name,
              strlen(name) > MAX_NAME_WIDTH ? "..." : "", buffer_text(&place));
    buffer_free(&place);
}

static void print_ranking(const struct profile *profile, const struct ranking *ranking,
                          const char *heading)
{
    for (size_t i = 0;
         i < MIN(ranking->shares.count, SHOWN_FUNCTIONS) && ranking->shares.items[i].self; i++) {
        if (i == 0) {
            log_plain("%s", "");
            log_plain("    self   total  %s", heading);
        }
        print_function(profile, &ranking->shares.items[i], ranking->total);
    }
}

static void print_functions(const struct profile *profile)
{
    struct ranking scripts, all;

    profile_rank_functions(profile, profile->default_sample_type, RANK_BY_SCRIPT, &scripts);
    profile_rank_functions(profile, profile->default_sample_type, RANK_BY_LEAF, &all);
    if (memcmp(scripts.shares.items, all.shares.items,
               MIN(all.shares.count, SHOWN_FUNCTIONS) * sizeof(*all.shares.items)) != 0)
        print_ranking(profile, &scripts,
                      "hottest script functions, with the native code they call");
    print_ranking(profile, &all, "hottest functions");
    array_free(&scripts.shares);
    array_free(&all.shares);
}

static void print_threads(const struct totals *totals, u64 period_ns)
{
    u64 rest = 0;

    log_plain("%s", "");
    log_plain("        CPU   share      tid  thread");
    for (size_t i = 0; i < totals->threads.count; i++) {
        const struct thread_total *thread = &totals->threads.items[i];

        if (i < SHOWN_THREADS)
            log_plain("  %9s  %5.1f%%  %7u  %s", units_duration(thread->ticks * period_ns).text,
                      units_percent(thread->ticks, totals->ticks), thread->tid, thread->name);
        else
            rest += thread->ticks;
    }
    if (rest)
        log_plain("  %9s  %5.1f%%           and %zu more", units_duration(rest * period_ns).text,
                  units_percent(rest, totals->ticks), totals->threads.count - SHOWN_THREADS);
}

void summary_print(const struct profile *profile, const struct totals *totals)
{
    log_info("%s: %s of CPU in %s", profile_string(profile, profile->title),
             units_duration(totals->ticks * profile->period).text,
             units_duration(profile->duration_ns).text);
    if (totals->samples) {
        print_functions(profile);
        print_threads(totals, profile->period);
        log_plain("%s", "");
    } else if (!totals->ticks) {
        log_info("no tick found the target on a CPU; give it work, record for longer, or raise -F");
    }
    log_info("%s sample%s, %s lost, %s incomplete", units_count(totals->samples).text,
             units_plural(totals->samples), units_count(totals->lost).text,
             units_count(totals->samples - totals->by_status[WALK_COMPLETE]).text);
    array_for_each (comment, &profile->comments)
        log_info("  %s", profile_string(profile, *comment));
}

void summary_print_cost(const struct totals *totals, u64 period_ns)
{
    u64 own_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID);

    if (totals->ticks)
        log_info("cost: %s a tick in BPF, %.2f%% of the target's CPU; %s of CPU in the tracer",
                 units_duration(totals->kernel.tick_ns / totals->ticks).text,
                 units_percent(totals->kernel.tick_ns, totals->ticks * period_ns),
                 units_duration(own_ns).text);
    else
        log_info("cost: %s of CPU in the tracer", units_duration(own_ns).text);
}
