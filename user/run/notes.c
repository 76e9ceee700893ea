#include "run/notes.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/units.h"
#include "run/cost_guard.h"
#include "kernel/support.h"

static u64 new_part(const struct notes *notes, u64 count, const char *what)
{
    if (!notes->earlier_counts)
        return count;

    u64 *earlier = table_put(notes->earlier_counts, what, strlen(what), NULL);
    u64 added = count - MIN(count, *earlier);

    *earlier += added;
    return added;
}

/* For a number that is no count of events. */
static void note_state(struct notes *notes, u64 count, const char *noun, const char *what)
{
    if (count)
        array_push(&notes->all, alloc_printf("%s %s%s %s", units_count(count).text, noun,
                                             units_plural(count), what));
}

static void note(struct notes *notes, u64 count, const char *noun, const char *what)
{
    note_state(notes, new_part(notes, count, what), noun, what);
}

static void remark(struct notes *notes, bool applies, const char *text)
{
    if (applies)
        array_push(&notes->all, alloc_text(text));
}

/* N ticks are known to about the square root of N. */
static void check_cpu_total(struct results *results)
{
    const double deviations = 4, least_share = 0.03;
    u64 tick_ns = NS_PER_SECOND / results->options->frequency;
    u64 sampled_ns = results->cpu.ticks * tick_ns, accounted_ns = results->cpu.accounted_ns;
    double larger = (double)MAX(sampled_ns, accounted_ns) / (double)tick_ns;
    double apart = larger - (double)MIN(sampled_ns, accounted_ns) / (double)tick_ns;

    if (results->options->events[EVENT_CPU] && apart > least_share * larger &&
        apart * apart > deviations * deviations * larger)
        array_push(&results->sample_notes.all,
                   alloc_printf("the ticks stand for %s of CPU, and the kernel's accounting has "
                                "%s; that is more than sampling noise, so %s",
                                units_duration(sampled_ns).text, units_duration(accounted_ns).text,
                                sampled_ns < accounted_ns ? "where the rest went is unknown"
                                                          : "CPU times are too high"));
}

static void note_samples(struct results *results)
{
    const struct collector *collector = results->collector;
    const struct totals *totals = &collector->totals;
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

    note(&results->sample_notes, totals->lost - totals->kernel.untracked_ticks, "sample",
         "lost because the tracer fell behind; lower -F");
    note(&results->sample_notes, totals->kernel.untracked_ticks, "sample",
         "lost because there were too many threads");
    note(&results->sample_notes, totals->kernel.skipped_ticks, "tick",
         "throttled or skipped by the kernel, and in no figure; a lower -F has fewer");
    for (int status = 0; status < WALK_STATUS_COUNT; status++)
        if (causes[status])
            note(&results->sample_notes, totals->by_status[status], "stack", causes[status]);
    note(&results->sample_notes, totals->deep_kernel_stacks, "kernel stack",
         "reached the depth limit: [truncated]");
    note(&results->sample_notes, collector->stacks.unknown_functions, "stack",
         "with a script function whose name could not be read: [unknown function]");
    note(&results->sample_notes, totals->unwalked, "sample",
         "took the stack of the thread's next tick, because walking each would slow the target");
    note(&results->sample_notes, totals->kernel.untracked_processes, "fork",
         "not followed because there were too many processes");
    note(&results->sample_notes, totals->kernel.too_deep_cgroups, "time",
         "a process was not followed because its cgroup is nested too deep to check");
    note(&results->sample_notes, totals->kernel.lost_reports, "report",
         "of statistics lost because the tracer fell behind, so totals are too low");
    note(&results->sample_notes, totals->kernel.untracked_contexts, "event",
         "not counted for its context, because there were too many");
    note(&results->sample_notes, totals->kernel.lost_events, "event", "of fork, exec or exit lost");
    note(
        &results->sample_notes, totals->skipped_runs[COST_LIFECYCLE], "event",
        "of fork, exec or exit skipped by the kernel, in the target or elsewhere; a child may have "
        "been followed late");
    note(&results->sample_notes, collector->files.without_room, "file",
         "found no room for unwind tables in the kernel");
    note(&results->sample_notes, collector->files.descriptor_shortages, "time",
         "a file of the target's could not be opened, so frames may be missing or unnamed; raise "
         "the limit on open files with `ulimit -n`");
    remark(&results->sample_notes, process_paths_are_forbidden(), FORBIDDEN_PATHS);
    note(&results->sample_notes, collector->files.rules.dropped, "unwind row",
         "dropped: no room for more rules");
    if (kernel_max_frequency() < results->options->frequency && totals->ticks)
        note_state(
            &results->sample_notes, kernel_max_frequency(), "sample",
            "a second became the kernel's limit while recording, so CPU time is too low; lower -F");
}

static void note_generated_code(struct results *results)
{
    const struct jit_names *names = &results->collector->jit_names;
    char *remedy = alloc_printf("in generated code that has no name: [anonymous code]; %s",
                                names->advice ?: "have its compiler list it in /tmp/perf-PID.map");

    note(&results->sample_notes, names->unnamed_stacks, "stack", remedy);
    note(&results->sample_notes, names->bad_lines, "line",
         "of a perf map skipped: not START SIZE NAME");
    note(&results->sample_notes, names->oversized_maps, "perf map",
         "grew past 1 GiB, and named nothing from then on");
    free(remedy);
}

static void note_stop(const struct results *results, struct notes *notes, enum cost_source source)
{
    const struct source_overhead *cost = &results->collector->overhead.of[source];
    struct short_text after =
        units_duration(cost->stopped_at - MIN(cost->stopped_at, results->start_ns));

    if (cost->stopped_at && source == COST_PROBES)
        array_push(&notes->all, alloc_printf("counts are partial: after %s the probes took %.0f%% "
                                             "of the target's CPU time, and were detached",
                                             after.text, cost->stopped_at_percent));
    else if (cost->stopped_at)
        array_push(&notes->all,
                   alloc_printf("%s is partial: after %s it took %.0f%% of the target's time, and "
                                "was detached",
                                cost_source_names[source], after.text, cost->stopped_at_percent));
}

static void note_probes(struct results *results)
{
    const struct probe_totals *probes = &results->probes;
    const struct probe_counters *counters = &probes->counters;
    const struct probe_spec *spec = &results->options->probes;
    struct notes *notes = &results->probe_notes;

    note_stop(results, notes, COST_PROBES);
    note(notes, probes->left_out_processes, "program",
         "went without probes for a while or throughout, as more would slow the machine, so counts "
         "are partial");
    note(notes, probes->late_attachments, "time",
         "the probes went in after their code may have begun to run, so counts are partial");
    note(notes, probes->missed_attachments, "time",
         "a process came and went too fast to be probed, so counts are partial");
    note(notes, counters->without_room, "event", "found no room, so counts are partial");
    for (size_t index = 0; index < spec->sections.count; index++) {
        const struct section *section = &spec->sections.items[index];

        if ((probes->never_attached >> index & 1) && section->points.count)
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

static void note_own_heaps(const struct results *results, struct notes *notes)
{
    const struct file *program = results->collector->main_process->program;

    for (int id = 0; id < RUNTIME_COUNT; id++)
        if ((results->collector->processes.seen_runtimes >> id & 1) && runtimes[id]->own_heap &&
            !(results->options->heap_objects && runtimes[id]->allocator))
            array_push(&notes->all, alloc_printf("this leaves out %s", runtimes[id]->own_heap));
    remark(notes, program && program->elf && elf_file_section(program->elf, ".go.buildinfo").data,
           "this leaves out Go's objects; -e rss shows their memory");
}

static void note_heap(struct results *results, struct notes *notes)
{
    const struct counters *kernel = &results->collector->totals.kernel;
    const struct table *processes = &results->collector->processes.by_image;
    const struct probe_spec *spec = &results->options->probes;
    section_set allocators = spec_sections(spec, 1U << SECTION_ALLOCATOR | 1U << SECTION_ALLOC);
    u64 with_gap = 0;

    for (u32 id = 0; id < table_count(processes); id++)
        with_gap += ((const struct process *)table_value(processes, id))->missed_frees;
    remark(notes, !(allocators & ~results->probes.never_attached),
           "no allocator was found, as in Go or a stripped static program; describe it with "
           "[alloc], or use -e rss");
    note_own_heaps(results, notes);
    remark(notes, !probe_totals_saw_frees(&results->probes, &results->options->probes),
           "frees were not watched to the end, so what is in use is not known, and inuse_* is left "
           "empty");
    remark(notes,
           spec_has(spec, SECTION_ALLOC) && !spec_has(spec, SECTION_FREE) && !spec->ignores_frees,
           "there is no [free], so inuse_* leaves out the blocks of [alloc]");
    note_state(
        notes, with_gap, "program",
        "lost the probes for a moment when a thread ended, so inuse_* leaves out their blocks");
    note(notes, kernel->untracked_blocks, "block",
         "found no room, and inuse_* leaves them out; raise --heap-sample");
    note(notes, kernel->unfinished_allocations, "allocation",
         "not counted: no return was seen, as after an exception");
}

static void note_vmem(const struct collector *collector, struct notes *notes)
{
    const struct vmem *vmem = &collector->memory.vmem;

    note(notes, collector->totals.kernel.lost_mappings, "mapping call",
         "lost because the tracer fell behind");
    note(notes, collector->totals.kernel.unaffordable_stacks, "small mapping call",
         "got no stack, to stay within --max-overhead: [unknown stack]");
    note(notes, collector->totals.skipped_runs[COST_VMEM], "event",
         "for vmem skipped by the kernel, in the target or elsewhere, so calls may be missing");
    note(notes, vmem->resynchronisations, "time",
         "the mappings were out of step with the kernel's, and were resynchronised from /proc; "
         "what had changed is [unknown stack], and a peak may have been missed");
    note(notes, vmem->ended_out_of_step, "program",
         "ended before the mappings could be resynchronised, so these figures are not exact");
    note(notes, vmem->ledger.names_without_room, "name",
         "of mappings found no room, and count as anonymous");
}

static void note_keyed_events(struct results *results)
{
    const struct totals *totals = &results->collector->totals;
    const bool *events = results->options->events;
    u64 sampled_ns = new_part(&results->sample_notes, totals->kernel.wall_sampled_ns, "sampled");

    note_stop(results, &results->sample_notes, COST_WALL);
    note_stop(results, &results->memory_notes[EVENT_RSS], COST_RSS);
    note_stop(results, &results->memory_notes[EVENT_VMEM], COST_VMEM);
    if (events[EVENT_HEAP])
        note_heap(results, &results->memory_notes[EVENT_HEAP]);
    if (events[EVENT_VMEM])
        note_vmem(results->collector, &results->memory_notes[EVENT_VMEM]);
    note(
        &results->memory_notes[EVENT_RSS], totals->skipped_runs[COST_RSS], "event",
        "for rss skipped by the kernel, in the target or elsewhere; their growth went to the next");
    if (sampled_ns)
        array_push(&results->sample_notes.all,
                   alloc_printf("%s of short waits were sampled, because a stack for each would "
                                "slow the target",
                                units_duration(sampled_ns).text));
    note(&results->sample_notes, totals->kernel.untracked_switches, "wait",
         "not timed because there were too many threads");
    if (!features_have_keyed_values(&results->options->features))
        return;
    note(&results->sample_notes, totals->incomplete_keyed_stacks, "distinct stack",
         "of memory or waits incomplete: [unwind failed], [truncated] or [unknown script]");
    note(&results->sample_notes, totals->timed_out_keyed_stacks, "distinct stack",
         "among those cut at the time limit for one walk; see --max-walk-time");
    note(&results->sample_notes, results->collector->stacks.unknown_stacks, "stack",
         "of memory or waits lost: [unknown stack]");
    note(&results->sample_notes, totals->kernel.untallied, "sample",
         "of heap, rss or wall left out of the profile: no room for more stacks");
}

void notes_gather(struct results *results, struct table *earlier_counts)
{
    results->sample_notes.earlier_counts = results->probe_notes.earlier_counts = earlier_counts;
    for (int event = 0; event < EVENT_COUNT; event++)
        results->memory_notes[event].earlier_counts = earlier_counts;
    note_samples(results);
    note_generated_code(results);
    check_cpu_total(results);
    note_probes(results);
    note_keyed_events(results);
    for (int event = 0; event < EVENT_COUNT; event++) {
        struct profile *profile = results->profiles[event];

        if (!profile)
            continue;
        array_for_each (text, &results->memory_notes[event].all)
            array_push(&profile->comments, profile_add_string(profile, *text));
        array_for_each (text, &results->sample_notes.all)
            array_push(&profile->comments, profile_add_string(profile, *text));
        array_for_each (text, &results->probe_notes.all)
            array_push(&profile->comments, profile_add_string(profile, *text));
    }
}

void notes_print(const struct notes *notes)
{
    array_for_each (note, &notes->all)
        log_info("  %s", *note);
}

void notes_print_all(const struct results *results)
{
    notes_print(&results->sample_notes);
    notes_print(&results->probe_notes);
}
