#include "statistics/process_stats.h"

#include <ctype.h>
#include <stdio.h>

#define MAX_ENDED_THREADS 1000

static void set(struct usage *usage, enum measure_kind kind, const char *name, u64 value)
{
    measures_get(&usage->measures, kind, name)->value = value;
}

static void take_counts(const struct stats_tracker *tracker, struct usage *usage, const u64 *counts)
{
    const struct counter_slots *slots = &tracker->slots;

    usage->cpu_ns = counts[THREAD_TICKS] * tracker->period_ns;
    for (int slot = 0; slot < COUNTER_SLOTS; slot++)
        if (slots->counted >> slot & 1)
            set(usage, MEASURE_COUNTER, slots->names[slot], counts[THREAD_FIRST_SLOT + slot]);
}

static void take_thread(const struct stats_tracker *tracker, struct thread_stats *stats,
                        const u64 *counts)
{
    stats->ticks = counts[THREAD_TICKS];
    take_counts(tracker, &stats->usage, counts);
    if (tracker->slots.counted >> SLOT_ALLOC_BYTES & 1)
        set(&stats->usage, MEASURE_MEMORY, "allocated_bytes", counts[THREAD_ALLOC_BYTES]);
    if (tracker->has_rss) {
        set(&stats->usage, MEASURE_MEMORY, "resident_growth_bytes", counts[THREAD_RESIDENT_GROWTH]);
        set(&stats->usage, MEASURE_MEMORY, "faults", counts[THREAD_FAULTS]);
    }
    if (tracker->vmem)
        set(&stats->usage, MEASURE_MEMORY, "mapping_calls", counts[THREAD_MAPPING_CALLS]);
}

static void rename_thread(struct thread_stats *thread, const char *name)
{
    if (thread->name && strcmp(thread->name, name) == 0)
        return;
    free(thread->name);
    thread->name = alloc_text(name);
}

struct sum_key {
    struct tracked_process *tracked;
    u64 tid; /* 0 for the whole process */
};

/* Threads that had one tid in turn are summed. */
void process_stats_count_threads(struct stats_tracker *tracker)
{
    const struct table *threads = &tracker->threads->by_key;
    SCOPED_TABLE struct table sums = TABLE_OF(u64[THREAD_COUNT_COUNT]);

    threads_update(tracker->threads);
    table_for_each (const struct thread, thread, threads) {
        struct tracked_process *tracked = tracker_process(tracker, thread->process);
        struct sum_key keys[] = {{tracked, thread->key.tid}, {tracked, 0}};

        if (!thread->key.tid)
            continue;
        rename_thread(tracker_thread(tracked, thread->key.tid), thread_name(thread));
        for (size_t key = 0; key < COUNT_OF(keys); key++) {
            u64 *sum = table_put(&sums, &keys[key], sizeof(*keys), NULL);

            for (int i = 0; i < THREAD_COUNT_COUNT; i++)
                sum[i] += thread->counts[i];
        }
    }
    for (u32 id = 0; id < table_count(&sums); id++) {
        const struct sum_key *key = table_key(&sums, id, NULL);

        if (key->tid)
            take_thread(tracker, tracker_thread(key->tracked, key->tid), table_value(&sums, id));
        else
            take_counts(tracker, &key->tracked->stats.usage, table_value(&sums, id));
    }
}

u32 process_stats_find_thread(const struct stats_tracker *tracker,
                              const struct tracked_process *tracked, const struct reading *reading)
{
    const struct table *threads = &tracker->threads->by_key;
    bool is_by_pointer = reading->subject == SUBJECT_THREAD_POINTER;

    for (u32 id = table_count(threads); is_by_pointer && id--;) {
        const struct thread *thread = table_value(threads, id);

        if (thread->process == tracked->process && thread->thread_pointer == reading->id &&
            reading->id)
            return thread->key.tid;
    }
    return is_by_pointer ? process_thread_at((pid_t)tracked->process->pid, reading->id)
                         : process_outer_tid((pid_t)tracked->process->pid, (pid_t)reading->id);
}

static bool has_done_anything(const struct usage *usage)
{
    u64 any = usage->cpu_ns;

    array_for_each (measure, &usage->measures)
        any |= measure_value(measure);
    return any;
}

static void list_threads(struct tracked_process *tracked, bool is_running)
{
    SCOPED struct pids live =
        is_running ? process_threads((pid_t)tracked->process->pid) : (struct pids){0};
    size_t ended = 0;

    for (size_t i = tracked->stats.threads.count; i--;) {
        struct thread_stats *thread = tracked->stats.threads.items[i];

        thread->is_hidden = thread->has_ended && ++ended > MAX_ENDED_THREADS;
        thread->is_hidden |= !has_done_anything(&thread->usage) && (is_running || !thread->name);
        thread->has_ended = true;
    }
    array_for_each (tid, &live.all) {
        struct thread_stats *thread = tracker_thread(tracked, *tid);
        char name[COMM_SIZE];

        thread->has_ended = thread->is_hidden = false;
        if (thread->name)
            continue;
        process_name(*tid, name);
        rename_thread(thread, name);
    }
}

static void take_mappings(const struct vmem *vmem, struct tracked_process *tracked)
{
    u64 bytes[MAX_CATEGORIES][GAUGE_COUNT] = {0}, peaks[GAUGE_COUNT];
    struct usage *usage = &tracked->stats.usage;

    if (!vmem_process_totals(vmem, tracked->process, bytes, peaks))
        return;
    set(usage, MEASURE_MEMORY, "peak_reserved_bytes", peaks[SERIES_RESERVED]);
    set(usage, MEASURE_MEMORY, "peak_committed_bytes", peaks[SERIES_COMMITTED]);
    tracked->stats.categories.count = 0;
    for (u32 id = 0; id < table_count(&vmem->ledger.categories); id++)
        if (bytes[id][SERIES_RESERVED])
            array_push(&tracked->stats.categories,
                       {table_key(&vmem->ledger.categories, id, NULL), bytes[id][SERIES_RESERVED],
                        bytes[id][SERIES_COMMITTED]});
}

static void read_mappings(struct process_stats *stats, pid_t tid)
{
    u64 reserved = 0, committed = 0;
    struct areas areas;

    if (areas_read(tid, false, &areas)) {
        array_for_each (area, &areas.all) {
            reserved += area->end - area->start;
            committed += area->flags & AREA_ANY_ACCESS ? area->end - area->start : 0;
        }
        set(&stats->usage, MEASURE_MEMORY, "reserved_bytes", reserved);
        set(&stats->usage, MEASURE_MEMORY, "committed_bytes", committed);
    }
    areas_free(&areas);
}

/* Mappings are costly to list, and those of a process that has not run are the same. */
static void read_memory(struct tracked_process *tracked, pid_t tid)
{
    struct process_stats *stats = &tracked->stats;
    struct memory_use use;

    if (!memory_use_read(tid, &use))
        return;

    u64 version = hash_mix(hash_mix(process_cpu_ns((pid_t)tracked->process->pid), 0), use.reserved);

    if (version != tracked->mappings_version)
        read_mappings(stats, tid);
    tracked->mappings_version = version;
    set(&stats->usage, MEASURE_MEMORY, "resident_bytes", use.resident);
    history_add(&stats->resident, use.resident);
}

void process_stats_read(struct stats_tracker *tracker, struct tracked_process *tracked, pid_t tid)
{
    struct process_stats *stats = &tracked->stats;

    stats->has_ended = tracked->process->has_ended;
    list_threads(tracked, tid);
    if (tid)
        read_memory(tracked, tid);
    if (tracker->vmem)
        take_mappings(tracker->vmem, tracked);
    snprintf(stats->runtime, sizeof(stats->runtime), "%s", tracked->process->runtime_name);
    for (char *letter = stats->runtime; *letter; letter++)
        *letter = (char)tolower((u8)*letter);
}

void process_stats_free(struct tracked_process *tracked)
{
    array_for_each (thread, &tracked->stats.threads) {
        measures_free(&(*thread)->usage.measures);
        free((*thread)->name);
    }
    array_free(&tracked->stats.threads);
    array_free(&tracked->stats.categories);
    table_free(&tracked->threads);
    measures_free(&tracked->stats.usage.measures);
    free(tracked->stats.resident.readings);
}
