/* A MODEL of Pony 0.58's runtime, not the real one: the same symbols and the same layout of
 * schedulers, actors, heaps and messages, with as little behind them as the tracer needs. One
 * scheduler runs the actors, and prints what each of them did. */
#include "workload.h"

#include <pthread.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define SIZE_CLASSES 5
#define BLOCK 1024
#define ACKNOWLEDGE (UINT32_MAX - 1)

struct message {
    uint32_t pool_index, id;
    struct message *next;
    uint64_t payload[2];
};

struct queue {
    struct message *head, *tail;
};

struct chunk {
    char *memory;
    uint64_t slots_or_size, unused;
    struct chunk *next;
};

struct heap {
    struct chunk *with_room[SIZE_CLASSES], *full[SIZE_CLASSES], *large, *recycled[4];
    uint64_t used, next_collection;
};

struct hash_map {
    uint64_t count, size, *bitmap;
    struct {
        void *entry;
        uint64_t hash;
    } * buckets;
};

struct truth {
    const char *name;
    double app, system, gc_mark, gc_sweep;
    long allocs, reallocs, frees, gc_runs, messages_sent, app_messages, system_messages;
};

struct actor;

struct type {
    uint64_t before[6];
    void (*trace)(struct actor *);
    uint64_t between[3];
    void (*dispatch)(struct actor *, const struct message *);
    struct truth *truth;
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the runtime's layout */
struct actor {
    const struct type *type;
    struct queue queue;
    _Alignas(64) struct heap heap;
    uint64_t before_gc[2], gc_marks[2];
    struct hash_map own_objects, references;
};

struct scheduler {
    pthread_t thread;
    int32_t index;
    _Alignas(64) void *victim;
    struct scheduler *self;
    struct actor *current;
    char between[144];
    struct hash_map mutes;
    char after[184];
};

_Static_assert(offsetof(struct type, dispatch) == 80 && offsetof(struct actor, heap.used) == 184 &&
                   offsetof(struct actor, gc_marks) == 216 &&
                   offsetof(struct scheduler, mutes) == 232 && sizeof(struct scheduler) == 448,
               "the layout of 0.58.13");

#ifndef VERSION
#define VERSION "0.58.13"
#endif
const char version[] = "\0" VERSION " [release]", option[] = "ponymaxthreads";
struct scheduler *scheduler;
uint32_t scheduler_count = 1;
__thread struct scheduler *this_scheduler;
static long created, destroyed;

#define RUNNING (this_scheduler->current->type->truth)

KEEP void ponyint_actor_messageq_push(struct queue *queue, struct message *first,
                                      struct message *last)
{
    queue->head->next = first;
    queue->head = last;
}

KEEP void ponyint_actor_messageq_push_single(struct queue *queue, struct message *first,
                                             struct message *last)
{
    struct message *before = queue->head;

    queue->head = last;
    __atomic_store_n(&before->next, first, __ATOMIC_RELEASE);
}

KEEP struct message *ponyint_actor_messageq_pop(struct queue *queue)
{
    struct message *next = queue->tail->next;

    if (next)
        queue->tail = next;
    return next;
}

/* Messages and chunks are never reused here. */
static void *take(size_t size)
{
    static _Alignas(64) char pool[64 << 20];
    static size_t used;

    used += size;
    return used <= sizeof(pool) ? pool + used - size : NULL;
}

static void send(struct actor *to, uint32_t id, int count)
{
    struct message *chain = take(count * sizeof(*chain));

    for (int i = 0; i < count; i++)
        chain[i] = (struct message){.id = id, .next = i + 1 < count ? &chain[i + 1] : NULL};
    if (this_scheduler && this_scheduler->current)
        RUNNING->messages_sent += count;
    (count > 1 ? ponyint_actor_messageq_push
               : ponyint_actor_messageq_push_single)(&to->queue, chain, chain + count - 1);
}

KEEP void ponyint_heap_alloc_small(struct actor *actor, struct heap *heap, uint32_t size_class)
{
    static const uint32_t all_free[] = {0xffffffff, 0x55555555, 0x11111111, 0x01010101, 0x00010001};
    struct chunk *chunk = heap->with_room[size_class];

    if (!chunk) {
        chunk = heap->with_room[size_class] = take(sizeof(*chunk));
        chunk->slots_or_size = all_free[size_class];
    }
    heap->used += 32 << size_class;
    chunk->slots_or_size &= chunk->slots_or_size - 1;
    if (!chunk->slots_or_size) {
        heap->with_room[size_class] = NULL;
        chunk->next = heap->full[size_class];
        heap->full[size_class] = chunk;
    }
    actor->type->truth->allocs++;
}

KEEP void ponyint_heap_alloc_large(struct actor *actor, struct heap *heap, size_t size)
{
    struct chunk *chunk = take(sizeof(*chunk));

    *chunk = (struct chunk){.slots_or_size = size, .next = heap->large};
    heap->used += size;
    heap->large = chunk;
    actor->type->truth->allocs++;
}

KEEP void ponyint_heap_realloc(struct actor *actor, struct heap *heap, void *old, size_t size)
{
    actor->type->truth->reallocs += old != NULL;
    ponyint_heap_alloc_large(actor, heap, size);
}

KEEP void ponyint_gc_mark(void)
{
    NO_TAIL_CALL();
}

KEEP void ponyint_mark_done(void)
{
    RUNNING->gc_mark += burn(0.002);
}

/* Nothing survives. */
KEEP void ponyint_heap_endgc(struct heap *heap)
{
    *heap = (struct heap){.next_collection = heap->next_collection};
    RUNNING->frees = RUNNING->allocs;
    RUNNING->gc_runs++;
    RUNNING->gc_sweep += burn(0.004);
}

KEEP struct actor *pony_create(void *context, const struct type *type)
{
    static struct actor reused;
    struct actor *actor = context ? &reused : take(sizeof(*actor) + 64);

    actor = (struct actor *)(((uintptr_t)actor + 63) & -64L);
    *actor = (struct actor){.type = type, .heap.next_collection = UINT64_MAX};
    actor->queue.head = actor->queue.tail = take(sizeof(struct message));
    created++;
    return actor;
}

KEEP void ponyint_actor_destroy(struct actor *actor)
{
    actor->type = NULL;
    destroyed++;
}

KEEP void ponyint_actor_run(struct actor *actor)
{
    this_scheduler->current = actor;
    for (const struct message *message; (message = ponyint_actor_messageq_pop(&actor->queue));) {
        actor->type->dispatch(actor, message);
        ++*(message->id == ACKNOWLEDGE ? &RUNNING->system_messages : &RUNNING->app_messages);
        if (actor->heap.used > actor->heap.next_collection) {
            ponyint_gc_mark();
            actor->type->trace(actor);
            ponyint_mark_done();
            ponyint_heap_endgc(&actor->heap);
        }
    }
    this_scheduler->current = NULL;
}

/* Like much of Pony's own code, this has no CFI and no frame pointer. It also hides its stack
 * pointer, so that no rule can be derived. */
double spin_unseen(double seconds);
__asm__(".globl spin_unseen; spin_unseen: push %rbp; mov %rsp, %rbp; not %rbp; and $-64, %rsp; "
        "call spin;"
        "not %rbp; mov %rbp, %rsp; pop %rbp; ret");

KEEP double spin(double seconds)
{
    return burn(seconds);
}

static struct actor *worker, *hoarder;

KEEP void Worker_Dispatch(struct actor *actor, const struct message *message)
{
    if (message->id == ACKNOWLEDGE) {
        RUNNING->system += burn(0.003);
        return;
    }
    RUNNING->app += spin_unseen(0.008);
    for (int i = 0; i < 50; i++)
        ponyint_heap_alloc_small(actor, &actor->heap, i % SIZE_CLASSES);
    ponyint_heap_realloc(actor, &actor->heap, message->id ? actor : NULL, 2048);
}

KEEP void Hoarder_Dispatch(struct actor *actor, const struct message *message)
{
    RUNNING->app += burn(0.004);
    for (int i = 0; i < 33; i++)
        ponyint_heap_alloc_small(actor, &actor->heap, 0);
    ponyint_heap_alloc_large(actor, &actor->heap, 3072);
    send(worker, message->id, 1);
    send(worker, ACKNOWLEDGE, 2);
}

KEEP void Mayfly_Dispatch(struct actor *actor, const struct message *message)
{
    ponyint_heap_alloc_large(actor, &actor->heap, 4096L + message->id);
}

KEEP void trace(struct actor *actor)
{
    actor->type->truth->gc_mark += burn(0.004);
}

static struct truth truths[] = {
    {.name = "Worker"}, {.name = "Hoarder"}, {.name = "Mayfly"}, {.name = "Sleeper"}};

KEEP void Sleeper_Dispatch(struct actor *actor, const struct message *message)
{
    __asm__ volatile("" : : "r"(actor), "r"(message));
}

static const struct type types[] = {
    {.trace = trace, .dispatch = Worker_Dispatch, .truth = &truths[0]},
    {.dispatch = Hoarder_Dispatch, .truth = &truths[1]},
    {.dispatch = Mayfly_Dispatch, .truth = &truths[2]},
    {.dispatch = Sleeper_Dispatch, .truth = &truths[3]},
};

KEEP double read_msg(void)
{
    return burn(0.002);
}

static void put_in(struct hash_map *map, void *key)
{
    *map = (struct hash_map){1, 8, NULL, take(8 * sizeof(*map->buckets))};
    map->buckets[5].entry = take(64);
    *(void **)map->buckets[5].entry = key;
}

static double reading_messages;

KEEP void *run_thread(void *unused)
{
    this_scheduler = scheduler;
    scheduler->thread = pthread_self();
    for (int round = 0; round < 60; round++) {
        send(hoarder, round % 2, 1);
        ponyint_actor_run(hoarder);
        for (int turn = 0; turn < 2; turn++) {
            struct actor *actor = turn ? pony_create(scheduler, &types[2]) : worker;

            if (turn)
                send(actor, 0, 1);
            ponyint_actor_run(actor);
            if (turn)
                ponyint_actor_destroy(actor);
        }
        reading_messages += read_msg();
    }
    printf("{");
    for (const struct truth *t = truths; t < truths + 3; t++)
        printf(
            "\"%s\": {\"phases\": {\"app\": %f, \"system\": %f, \"gc_mark\": %f, \"gc_sweep\": "
            "%f}, \"counters\": {\"allocs\": %ld, \"reallocs\": %ld, \"frees\": %ld, \"gc_runs\": "
            "%ld, \"messages_sent\": %ld, \"app_messages\": %ld, \"system_messages\": %ld}}, ",
            t->name, t->app, t->system, t->gc_mark, t->gc_sweep, t->allocs, t->reallocs, t->frees,
            t->gc_runs, t->messages_sent, t->app_messages, t->system_messages);
    printf("\"scheduler_message\": %f}\n", reading_messages);
    fflush(stdout);
    getchar();
    return unused;
}

int main(void)
{
    static struct scheduler only;
    struct actor *sleeper = pony_create(NULL, &types[3]);
    pthread_t thread;

    scheduler = only.self = &only;
    send(sleeper, 0, 3);
    wait_for_start();
    worker = pony_create(NULL, &types[0]);
    worker->heap.next_collection = 20000;
    hoarder = pony_create(NULL, &types[1]);
    put_in(&hoarder->references, sleeper);
    put_in(&only.mutes, worker);
    pthread_create(&thread, NULL, run_thread, NULL);
    pthread_join(thread, NULL);
}
