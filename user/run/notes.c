#include "run/notes.h"

#include "kernel/support.h"

static void note_samples(const struct recording *recording, struct notes *notes)
{
    const struct totals *totals = &recording->engine.totals;
    const struct files *files = &recording->model.files;
    static const char *const causes[WALK_STATUS_COUNT] = {
        [WALK_TRUNCATED] = "cut at the depth limit: [truncated]",
        [WALK_TIMED_OUT] = "cut at the time limit for one walk: [truncated]; see --max-walk-time",
        [WALK_DEFERRED] = "in newly loaded code that could not be unwound in time: [unwind failed]",
        [WALK_NO_UNWIND_INFO] = "in code with no .eh_frame and no frame pointer: [unwind failed]",
        [WALK_UNREADABLE] = "with memory that could not be read: [unwind failed]",
        [WALK_BAD_FRAME] =
            "caught while a frame was changing, or with a damaged one: [unwind failed]",
        [WALK_NOT_ATTACHED] = "from before the interpreter was found: [unknown script]",
        [WALK_NOT_FOUND] =
            "in which the interpreter's structures are not as expected: [unknown script]",
        [WALK_OTHER_COPY] = "in a second copy of the interpreter: [unknown script]",
    };

    notes_count(notes, totals->lost - totals->kernel.untracked_ticks, "sample",
                "lost because the tracer fell behind; lower -F");
    notes_count(notes, totals->kernel.untracked_ticks, "sample",
                "lost because there were too many threads");
    notes_count(
        notes, totals->kernel.skipped_ticks, "tick",
        "throttled or skipped by the kernel, and in no function's figure; a lower -F has fewer");
    for (int status = 0; status < WALK_STATUS_COUNT; status++)
        if (causes[status])
            notes_count(notes, totals->by_status[status], "stack", causes[status]);
    notes_count(notes, totals->deep_kernel_stacks, "kernel stack",
                "reached the depth limit: [truncated]");
    notes_count(notes, recording->engine.stacks.unknown_functions, "stack",
                "with a script function whose name could not be read: [unknown function]");
    notes_count(
        notes, totals->unwalked, "sample",
        "took the stack of the thread's next tick, because walking each would slow the target");
    notes_count(notes, totals->kernel.untracked_processes, "fork",
                "not followed because there were too many processes");
    notes_count(notes, recording->model.unreadable_processes, "program",
                "could not be read at the attach, so frames are missing; that takes "
                "CAP_SYS_PTRACE, and no security module in the way");
    notes_count(notes, totals->kernel.too_deep_cgroups, "time",
                "a process was not followed because its cgroup is nested too deep to check");
    notes_count(notes, totals->kernel.lost_reports, "report",
                "of statistics lost because the tracer fell behind, so totals are too low");
    notes_count(notes, totals->kernel.untracked_contexts, "event",
                "not counted for its context, because there were too many");
    notes_count(notes, totals->kernel.lost_events, "event", "of fork, exec or exit lost");
    notes_count(
        notes, kernel_skipped_runs(recording->kernel, COST_LIFECYCLE), "event",
        "of fork, exec or exit skipped by the kernel, in the target or elsewhere; a child may have "
        "been followed late");
    notes_count(notes, files->without_room, "file",
                "found no room for unwind tables in the kernel");
    notes_count(
        notes, files->descriptor_shortages, "time",
        "a file of the target's could not be opened, so frames may be missing or unnamed; raise "
        "the limit on open files with `ulimit -n`");
    if (process_paths_are_forbidden())
        notes_add(notes, "%s", FORBIDDEN_PATHS);
    notes_count(notes, files->rules.dropped, "unwind row", "dropped: no room for more rules");
    if (kernel_max_frequency() < recording->config->kernel.frequency && totals->ticks)
        notes_number(
            notes, kernel_max_frequency(), "sample",
            "a second became the kernel's limit while recording, so CPU time is too low; lower -F");
}

static void note_generated_code(const struct jit_names *names, struct notes *notes)
{
    SCOPED char *remedy =
        alloc_printf("in generated code that has no name: [anonymous code]; %s",
                     names->advice ?: "have its compiler list it in /tmp/perf-PID.map");

    notes_count(notes, names->unnamed_stacks, "stack", remedy);
    notes_count(notes, names->bad_lines, "line", "of a perf map skipped: not START SIZE NAME");
    notes_count(notes, names->oversized_maps, "perf map",
                "grew past 1 GiB, and named nothing from then on");
}

static void note_probes(const struct events *events, struct notes *notes)
{
    const struct probe_totals *probes = &events->period.probes;
    const struct probe_counters *counters = &probes->counters;
    const struct probe_spec *spec = events->probes;

    events_note_stop(events, COST_PROBES, notes);
    notes_count(
        notes, probes->left_out_processes, "program",
        "went without probes for a while or throughout, as more would slow the machine, so counts "
        "are partial");
    notes_count(notes, probes->late_attachments, "time",
                "the probes went in after their code may have begun to run, so counts are partial");
    notes_count(notes, probes->missed_attachments, "time",
                "a process came and went too fast to be probed, so counts are partial");
    notes_count(notes, counters->without_room, "event", "found no room, so counts are partial");
    for (size_t index = 0; index < spec->sections.count; index++) {
        const struct section *section = &spec->sections.items[index];

        if ((probes->never_attached >> index & 1) && section->points.count)
            notes_add(notes, "%s was never probed: no process had it in %s",
                      section->points.items[0].name,
                      section->settings[KEY_BINARY].text ?: "its program");
    }
    notes_count(notes, counters->unmatched_returns, "return",
                "with no enter, as from a call that began before the attach");
    notes_count(notes, counters->unwound, "enter",
                "with no return: left by longjmp or an exception");
    notes_count(notes, counters->abandoned, "enter",
                "with no return: found to be over at a later event");
    notes_count(notes, counters->open_at_exit, "enter",
                "with no return: open when its thread exited or its context closed");
    notes_count(notes, counters->open_at_end, "enter",
                "with no return: open when the recording ended");
    notes_count(
        notes, counters->ticks_without_frame, "tick",
        "or more missed a frame that outlived its native caller; add `pairing = order` to its "
        "[frame]");
    notes_count(notes, counters->tail_calls, "tail call", "ended a frame");
    notes_count(notes, counters->stack_switches, "swap", "of stacks by swapcontext or setcontext");
    notes_count(notes, counters->unreadable, "event",
                "with an address that could not be read: [unreadable]");
}

static void note_keyed_stacks(const struct totals *totals, struct notes *notes)
{
    notes_count(notes, totals->incomplete_keyed_stacks, "distinct stack",
                "of memory or waits incomplete: [unwind failed], [truncated] or [unknown script]");
    notes_count(notes, totals->timed_out_keyed_stacks, "distinct stack",
                "among those cut at the time limit for one walk; see --max-walk-time");
    notes_count(notes, totals->lost_keyed_stacks, "stack",
                "of memory or waits lost: [unknown stack]");
    notes_count(notes, totals->kernel.untallied, "sample",
                "of heap, rss or wall left out of the profile: no room for more stacks");
}

void notes_gather(struct recording *recording, struct table *earlier_counts)
{
    struct shared_notes *shared = &recording->notes;
    const struct kernel_options *settings = &recording->config->kernel;

    notes_reset(&shared->of_samples, earlier_counts);
    notes_reset(&shared->of_probes, earlier_counts);
    array_for_each (event, &recording->events.open)
        notes_reset(&(*event)->notes, earlier_counts);
    note_samples(recording, &shared->of_samples);
    note_generated_code(&recording->engine.jit_names, &shared->of_samples);
    note_probes(&recording->events, &shared->of_probes);
    EVENTS_CALL(&recording->events, add_notes, shared);
    if (features_have_tallies(&settings->features) || settings->group_count)
        note_keyed_stacks(&recording->engine.totals, &shared->of_samples);
}
