#include "model/threads.h"

#include "base/clock.h"
#include "model/idle.h"
#include "model/attachments.h"

/* A new thread is often named a moment after it starts; an old one is rarely renamed. */
#define FIRST_NAME_INTERVAL (10 * NS_PER_MS)
#define LAST_NAME_INTERVAL (2 * NS_PER_SECOND)
#define UNTRACK_AFTER_THREADS 1024

void threads_init(struct threads *threads, struct processes *processes)
{
    *threads = (struct threads){.processes = processes, .by_key = TABLE_OF(struct thread)};
}

void threads_free(struct threads *threads)
{
    table_for_each (struct thread, thread, &threads->by_key)
        free(thread->script_name);
    table_free(&threads->by_key);
    table_free(&threads->ids);
    array_free(&threads->young);
}

const char *thread_name(const struct thread *thread)
{
    /* One that has not run yet has the name that it was born with. */
    bool is_unseen = !thread->comm[0] && thread->key.tid && thread->key.tid != ENDED_THREADS_TID;

    return thread->script_name ?: is_unseen ? thread->process->name : thread->comm;
}

struct thread *threads_get(struct threads *threads, const struct thread_key *key,
                           const char comm[COMM_SIZE])
{
    bool added;
    struct thread *thread = table_put(&threads->by_key, key, sizeof(*key), &added);

    if (added) {
        *thread = (struct thread){
            .id = table_intern(&threads->ids, &thread, sizeof(struct thread *), NULL),
            .key = *key,
            .process = processes_get(threads->processes, key->image, key->pid),
            .name_interval = FIRST_NAME_INTERVAL,
            .last_tick.trace = TABLE_NONE,
        };
    }
    thread->idle_sweeps = 0;
    if (comm && !thread->comm[0])
        memcpy(thread->comm, comm, COMM_SIZE - 1);
    return thread;
}

struct thread *threads_by_id(const struct threads *threads, u32 id)
{
    return *(struct thread *const *)table_key(&threads->ids, id, NULL);
}

struct thread *threads_of_process(struct threads *threads, const struct process *process)
{
    return threads_get(threads, &(struct thread_key){.image = process->image, .pid = process->pid},
                       NULL);
}

/* Through the thread's own id: once it has ended, its thread pointer may be another's. */
static void read_script_name(struct thread *thread)
{
    struct memory memory = {.tid = (pid_t)thread->key.tid};

    for (int runtime = 0; runtime < RUNTIME_COUNT; runtime++) {
        struct runtime_instance *instance = process_runtime(thread->process, runtime);
        struct buffer name = {0};

        if (instance && runtimes[runtime]->read_thread_name &&
            runtimes[runtime]->read_thread_name(instance, &memory, thread->thread_pointer,
                                                thread->key.tid == thread->key.pid, &name) &&
            name.size) {
            free(thread->script_name);
            thread->script_name = buffer_text(&name);
            return;
        }
        buffer_free(&name);
    }
}

static void renew_name(struct thread *thread)
{
    read_script_name(thread);
    thread->name_time = now_ns() + thread->name_interval;
    thread->name_interval = MIN(thread->name_interval * 4, LAST_NAME_INTERVAL);
}

static bool can_have_script_name(const struct thread *thread)
{
    for (int runtime = 0; runtime < RUNTIME_COUNT; runtime++)
        if (runtimes[runtime]->read_thread_name && process_interpreter(thread->process, runtime))
            return true;
    return false;
}

/* Returns whether it is still young. */
static bool name_if_due(struct threads *threads, const struct thread_key *key, u64 now, u64 *due)
{
    struct thread *thread = table_get(&threads->by_key, key, sizeof(*key));

    if (!thread || thread->process->has_ended)
        return false;
    if (now >= thread->name_time) {
        if (!process_thread_exists((pid_t)key->pid, (pid_t)key->tid))
            return false;
        renew_name(thread);
    }
    *due = MIN(*due, thread->name_time - MIN(now, thread->name_time));
    return !thread->script_name && thread->name_interval < LAST_NAME_INTERVAL;
}

u64 threads_name_young(struct threads *threads)
{
    u64 now = now_ns(), due = UINT64_MAX;

    array_keep_if(&threads->young, key, name_if_due(threads, key, now, &due));
    return threads->young.count ? MAX(due, FIRST_NAME_INTERVAL) : UINT64_MAX;
}

struct thread *threads_on_sample(struct threads *threads, const struct sample_record *sample)
{
    struct thread *thread = threads_get(threads, &sample->thread, sample->comm);

    /* A thread inside exec has no name that is sure to be this program's. */
    if (!sample->comm[0] || (!sample->native_count && !(sample->flags & SAMPLE_KEYED)))
        return thread;
    memcpy(thread->comm, sample->comm, COMM_SIZE - 1);
    if (sample->thread.tid == sample->thread.pid || !thread->process->name[0])
        memcpy(thread->process->name, sample->comm, COMM_SIZE - 1);
    thread->thread_pointer = sample->thread_pointer;
    if (sample->time >= thread->name_time || (sample->script_count && !thread->runs_scripts)) {
        if (sample->script_count && !thread->runs_scripts)
            thread->name_interval = FIRST_NAME_INTERVAL;

        bool is_first = thread->name_interval == FIRST_NAME_INTERVAL;

        renew_name(thread);
        thread->runs_scripts |= sample->script_count > 0;
        if (is_first && !thread->script_name && can_have_script_name(thread))
            array_push(&threads->young, thread->key);
    }
    return thread;
}

/* A thread's last counts are read once it is known to have ended. */
static bool collect_counts(void *threads, const void *entry, const void *value)
{
    const struct thread_key *key = entry;
    struct thread_state state = *(const struct thread_state *)value;
    struct thread *thread = threads_get(threads, key, state.comm);

    thread->has_ended =
        thread->process->was_replaced || !process_thread_exists((pid_t)key->pid, (pid_t)key->tid);
    if (thread->has_ended)
        kernel_find_entry(threads_kernel(threads), "threads", key, &state);
    for (int i = 0; i < THREAD_COUNT_COUNT; i++)
        thread->counts[i] = thread->retired_counts[i] + state.counts[i];
    if (thread->has_ended)
        memcpy(thread->retired_counts, thread->counts, sizeof(thread->counts));
    return thread->has_ended;
}

void threads_untrack_ended(struct threads *threads)
{
    if (table_count(&threads->by_key) - threads->count_when_untracked < UNTRACK_AFTER_THREADS)
        return;
    kernel_each_entry(threads_kernel(threads), "threads", collect_counts, threads);
    threads->count_when_untracked = table_count(&threads->by_key);
}

void threads_update(struct threads *threads)
{
    kernel_each_entry(threads_kernel(threads), "threads", collect_counts, threads);
    table_for_each (struct thread, thread, &threads->by_key)
        if (thread->runs_scripts && !thread->has_ended)
            read_script_name(thread);
}

struct forgetting {
    struct threads *threads;
    u64 *counts;
};

static bool keep_thread(void *context, const void *key, void *value)
{
    const struct forgetting *forgetting = context;
    struct thread *thread = value;

    (void)key;
    if (thread->idle_sweeps <= MAX_IDLE_SWEEPS && !thread->process->is_gone)
        return true;
    for (int i = 0; forgetting->counts && i < THREAD_COUNT_COUNT; i++)
        forgetting->counts[i] += thread->counts[i];
    table_remove(&forgetting->threads->ids, thread->id);
    free(thread->script_name);
    return false;
}

void threads_forget_idle(struct threads *threads)
{
    table_for_each (struct thread, thread, &threads->by_key) {
        struct thread_key heir_key = {thread->key.image, 0, thread->key.pid, ENDED_THREADS_TID};

        if (thread->key.tid == ENDED_THREADS_TID)
            continue;
        if (thread->is_in_a_trace)
            thread->idle_sweeps = MIN(thread->idle_sweeps, 1);
        thread->is_in_a_trace = false;
        if (stays_while_idle(&thread->idle_sweeps))
            continue;

        struct thread *heir = threads_get(threads, &heir_key, NULL);

        for (int i = 0; i < THREAD_COUNT_COUNT; i++)
            heir->counts[i] += thread->counts[i];
    }
    table_sweep(&threads->by_key, keep_thread, &(struct forgetting){threads, NULL});
}

void threads_forget_gone(struct threads *threads, u64 counts[THREAD_COUNT_COUNT])
{
    table_sweep(&threads->by_key, keep_thread, &(struct forgetting){threads, counts});
    threads->count_when_untracked = table_count(&threads->by_key);
}

static int by_value(const void *left, const void *right)
{
    const struct ranked_thread *a = left, *b = right;

    return ORDER(b->value, a->value) ?: ORDER(a->thread->key.tid, b->thread->key.tid);
}

void thread_list_sort(struct thread_list *list)
{
    array_sort(&list->all, by_value);
}

struct thread_list threads_ranked(const struct threads *threads, enum thread_count by)
{
    struct thread_list list = {0};

    table_for_each (const struct thread, thread, &threads->by_key) {
        if (thread->counts[by])
            array_push(&list.all, {thread, thread->counts[by]});
    }
    thread_list_sort(&list);
    return list;
}
