#include "cli/notes.h"

#include "cli/units.h"
#include "kernel/support.h"

static void note(struct notes *notes, u64 count, const char *noun, const char *what)
{
    if (count)
        array_push(&notes->all, alloc_printf("%s %s%s %s", units_count(count).text, noun,
                                             units_plural(count), what));
}

static void note_samples(struct results *results)
{
    const struct collector *collector = results->collector;
    const struct totals *totals = &collector->totals;
    static const char *const causes[WALK_STATUS_COUNT] = {
        [WALK_TRUNCATED] = "cut at the depth limit: [truncated]",
        [WALK_DEFERRED] = "in newly loaded code that could not be unwound in time: [unwind failed]",
        [WALK_NO_UNWIND_INFO] = "in code with no .eh_frame and no frame pointer: [unwind failed]",
        [WALK_UNREADABLE] = "with memory that could not be read: [unwind failed]",
        [WALK_BAD_FRAME] =
            "caught while a frame was changing, or with a damaged one: [unwind failed]",
        [WALK_NOT_ATTACHED] = "with no script frames, from before the interpreter was found",
    };

    note(&results->sample_notes, totals->lost - totals->kernel.untracked_ticks, "sample",
         "lost because the tracer fell behind; lower -F");
    note(&results->sample_notes, totals->kernel.untracked_ticks, "sample",
         "lost because there were too many threads");
    for (int status = 0; status < WALK_STATUS_COUNT; status++)
        if (causes[status])
            note(&results->sample_notes, totals->by_status[status], "stack", causes[status]);
    note(&results->sample_notes, totals->deep_kernel_stacks, "kernel stack",
         "reached the depth limit: [truncated]");
    note(&results->sample_notes, collector->stacks.unknown_functions, "stack",
         "with a script function whose name could not be read: [unknown function]");
    note(
        &results->sample_notes, totals->repeated, "sample",
        "reused the thread's previous stack, because walking each would slow the target; lower -F");
    note(&results->sample_notes, totals->kernel.untracked_processes, "fork",
         "not followed because there were too many processes");
    note(&results->sample_notes, totals->kernel.lost_events, "event", "of fork, exec or exit lost");
    note(&results->sample_notes, collector->files.without_room, "file",
         "found no room for unwind tables in the kernel");
    note(&results->sample_notes, collector->files.rules.dropped, "unwind row",
         "dropped: no room for more rules");
    if (kernel_max_frequency() < results->options->frequency && totals->ticks)
        note(
            &results->sample_notes, kernel_max_frequency(), "sample",
            "a second became the kernel's limit while recording, so CPU time is too low; lower -F");
}

bool notes_counts_are_partial(const struct results *results)
{
    const struct probe_totals *probes = &results->probes;

    return probes->detached_at_percent || probes->late_attachments || probes->missed_attachments ||
           probes->counters.without_room || probes->has_failed;
}

static void note_probes(struct results *results)
{
    const struct probe_totals *probes = &results->probes;
    const struct probe_counters *counters = &probes->counters;
    const struct probe_spec *spec = &results->options->probes;
    struct notes *notes = &results->probe_notes;

    if (probes->detached_at_percent)
        array_push(&notes->all, alloc_printf("counts are partial: after %s the probes took %.0f%% "
                                             "of the target's CPU time, and were detached",
                                             units_duration(probes->detached_after_ns).text,
                                             probes->detached_at_percent));
    note(notes, probes->late_attachments, "time",
         "the probes went in after their code may have begun to run, so counts are partial");
    note(notes, probes->missed_attachments, "time",
         "a process came and went too fast to be probed, so counts are partial");
    note(notes, counters->without_room, "event", "found no room, so counts are partial");
    for (size_t index = 0; index < spec->sections.count; index++) {
        const struct section *section = &spec->sections.items[index];

        if (probes->never_attached >> index & 1)
            array_push(&notes->all,
                       alloc_printf("%s was never probed: no process had it in %s",
                                    section->points.items[0].name,
                                    section->settings[KEY_BINARY].text ?: "its program"));
    }
    note(notes, counters->unmatched_returns, "return",
         "with no enter, as from a call that began before the attach");
    note(notes, counters->unwound, "enter", "with no return: left by longjmp or an exception");
    note(notes, counters->abandoned, "enter", "with no return: found to be over at a later event");
    note(notes, counters->open_at_exit, "enter",
         "with no return: open when its thread exited or its context closed");
    note(notes, counters->open_at_end, "enter", "with no return: open when the recording ended");
    note(notes, counters->ticks_without_frame, "tick",
         "or more missed a frame that outlived its native caller; add `pairing = order` to its "
         "[frame]");
    note(notes, counters->tail_calls, "tail call", "ended a frame");
    note(notes, counters->stack_switches, "swap", "of stacks by swapcontext or setcontext");
    note(notes, counters->unreadable, "event",
         "with an address that could not be read: [unreadable]");
    note(notes, results->calls.without_stack, "call", "counted without a stack");
}

void notes_gather(struct results *results)
{
    note_samples(results);
    note_probes(results);
    for (int event = 0; event < EVENT_COUNT; event++) {
        struct profile *profile = results->profiles[event];

        if (!profile)
            continue;
        array_for_each (text, &results->sample_notes.all)
            array_push(&profile->comments, profile_add_string(profile, *text));
        array_for_each (text, &results->probe_notes.all)
            array_push(&profile->comments, profile_add_string(profile, *text));
    }
}
