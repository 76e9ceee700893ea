/* Reads actors' heaps, queues and maps while the program runs. Whatever is read may be changing, so
 * each walk is bounded, and a heap counts as exact only if it stood still. */
#include "runtime/pony/pony.h"

#include "base/table.h"

#define MAX_READS 400000 /* in one reading of a process */
#define MAX_STEPS 4000000
#define MAX_SCHEDULERS 1024
#define MAX_MAP_BUCKETS (1 << 20)
#define ATTEMPTS 3
#define CACHED_PAGES 256

#define SCHEDULER_INDEX 8
#define GC_FOREIGN 48
#define MAP_BUCKET_SIZE 16
#define ACTOR_REFERENCE_SIZE 56
#define OBJECT_REFERENCE_SIZE 32
#define MUTE_REFERENCE_SIZE 40

struct hash_map {
    u64 count;
    u64 size;
    u64 bitmap;
    u64 buckets;
};

struct gauges {
    u64 queued_messages;
    u64 queued_bytes;
    u64 actor_map_bytes;
};

struct scheduler {
    u64 address;
    u64 thread_pointer;
    u64 current;
    struct gauges gauges; /* of the actors that it ran last */
};

struct page {
    u64 address;
    u64 generation;
    u8 bytes[SMALLEST_PAGE_SIZE];
};

struct survey {
    const struct pony *pony;
    const struct pony_config *config;
    const struct memory *memory;
    const struct reading_sink *sink;
    ARRAY(struct scheduler) schedulers;
    struct table actors; /* of struct known_context; grows as references are followed */
    struct page *pages;
    u64 generation;
    u64 reads;
    u64 steps;
};

/* Chunk headers and messages come from pools, so the next is often in the same page. */
static bool read_cached(struct survey *survey, u64 address, void *to, size_t size)
{
    u64 start = address & -(u64)SMALLEST_PAGE_SIZE;
    struct page *page = &survey->pages[address / SMALLEST_PAGE_SIZE % CACHED_PAGES];

    if (survey->steps++ > MAX_STEPS || survey->reads > MAX_READS ||
        address - start + size > SMALLEST_PAGE_SIZE)
        return false;
    if (page->address != start || page->generation != survey->generation) {
        survey->reads++;
        page->generation = 0;
        if (!memory_read(survey->memory, start, page->bytes, sizeof(page->bytes)))
            return false;
        page->address = start;
        page->generation = survey->generation;
    }
    memcpy(to, page->bytes + (address - start), size);
    return true;
}

/* `limit` is the runtime's trigger for collections, which is never less than the objects take. */
static bool walk_heap(struct survey *survey, const u64 *lists, u64 limit, struct pony_heap *heap)
{
    const struct pony_layout *layout = &survey->config->layout;

    *heap = (struct pony_heap){0};
    survey->generation++;
    for (u64 list = 0; list < PONY_CHUNK_LISTS; list++) {
        size_t size = 8 * (1 + (size_t)(list == PONY_CHUNK_LISTS - 1 ? layout->large_next
                                                                     : layout->small_next));

        for (u64 chunk = lists[list], words[8] = {0}; chunk;) {
            struct pony_heap before = *heap;

            if (!read_cached(survey, chunk, words, size))
                return false;
            chunk = pony_add_chunk(heap, layout, list, words);
            if (heap->in_objects > limit || heap->in_objects < before.in_objects) {
                *heap = before;
                return false;
            }
        }
    }
    return true;
}

static u64 map_bytes(const struct hash_map *map)
{
    return map->size <= MAX_MAP_BUCKETS ? (map->size + 63) / 64 * 8 + map->size * MAP_BUCKET_SIZE
                                        : 0;
}

/* Reads the `size` bytes of the next entry from bucket `*index` on. */
static bool next_entry(struct survey *survey, const struct hash_map *map, u64 *index, void *entry,
                       size_t size)
{
    for (u64 pointer; map->count && map->size <= MAX_MAP_BUCKETS && *index < map->size &&
                      read_cached(survey, map->buckets + MAP_BUCKET_SIZE * (*index)++, &pointer,
                                  sizeof(pointer));)
        if (pointer && read_cached(survey, pointer, entry, size))
            return true;
    return false;
}

static void add_actor(struct survey *survey, struct known_context actor)
{
    bool added;

    if (!actor.id || table_count(&survey->actors) >= MAX_CONTEXTS)
        return;

    struct known_context *known = table_put(&survey->actors, &actor.id, sizeof(actor.id), &added);

    /* Of two at one address, the older has closed. */
    if (added || actor.serial > known->serial)
        *known = actor;
}

/* The runtime has no list of all actors, but each has one of those that it refers to. */
static u64 walk_actor_map(struct survey *survey, const struct hash_map *map)
{
    struct {
        u64 actor, count, mark;
        struct hash_map objects;
    } reference;
    u64 bytes = map_bytes(map);

    for (u64 index = 0; next_entry(survey, map, &index, &reference, sizeof(reference));) {
        bytes += ACTOR_REFERENCE_SIZE + map_bytes(&reference.objects) +
                 MIN(reference.objects.count, MAX_MAP_BUCKETS) * OBJECT_REFERENCE_SIZE;
        add_actor(survey, (struct known_context){.id = reference.actor});
    }
    return bytes;
}

/* The one at the tail has been handled. The head's low bit says that the queue is empty. */
static void walk_queue(struct survey *survey, u64 head, u64 tail, struct gauges *gauges)
{
    struct {
        u32 pool_index, id;
        u64 next;
    } message;

    if (head & 1 || !read_cached(survey, tail, &message, sizeof(message)))
        return;
    for (struct gauges found = *gauges; tail != head;) {
        tail = message.next;
        if (!tail || !read_cached(survey, tail, &message, sizeof(message)) ||
            message.pool_index > 15)
            return;
        found.queued_messages++;
        found.queued_bytes += (u64)PONY_MIN_OBJECT_SIZE << message.pool_index;
        /* A walk that does not end at the head has strayed into messages that were reused. */
        if (tail == head)
            *gauges = found;
    }
}

static void add_gauges(struct reading *reading, const struct gauges *gauges)
{
    reading_add(reading, MEASURE_GAUGE, "queued_messages", gauges->queued_messages);
    reading_add(reading, MEASURE_GAUGE, "queued_bytes", gauges->queued_bytes);
    reading_add(reading, MEASURE_GAUGE, "actor_map_bytes", gauges->actor_map_bytes);
}

/* The one that runs it, or that last did. One that was never seen to run counts for the first. */
static struct scheduler *scheduler_of(struct survey *survey, const struct known_context *actor)
{
    struct scheduler *found = survey->schedulers.items;

    array_for_each (scheduler, &survey->schedulers) {
        if (scheduler->current == actor->id)
            return scheduler;
        found = scheduler->thread_pointer == actor->thread_pointer ? scheduler : found;
    }
    return found;
}

static void read_actor(struct survey *survey, struct known_context actor)
{
    const struct pony_layout *layout = &survey->config->layout;
    size_t size = layout->actor_gc + GC_FOREIGN + sizeof(struct hash_map);
    u64 words[40], after[40];
    struct scheduler *scheduler = scheduler_of(survey, &actor);
    struct reading reading = {.id = actor.id, .serial = actor.serial, .is_lower_bound = true};
    struct pony_heap heap, best = {0};
    struct gauges gauges = {0};

    if (!memory_read(survey->memory, actor.id, after, size))
        return;
    reading.label =
        memory_word(survey->memory, after[0] + layout->type_dispatch) - survey->config->bias;
    if (!pony_type_at(survey->pony, reading.label))
        return;
    for (int attempt = 0; attempt < ATTEMPTS && reading.is_lower_bound; attempt++) {
        memcpy(words, after, size);

        bool is_whole =
            walk_heap(survey, words + PONY_ACTOR_HEAP / 8, words[layout->heap_used / 8], &heap);

        if (heap.objects &&
            (!memory_read(survey->memory, actor.id, after, size) || after[0] != words[0]))
            return;
        reading.is_lower_bound =
            !is_whole || memcmp(words + PONY_ACTOR_HEAP / 8, after + PONY_ACTOR_HEAP / 8,
                                layout->heap_used + 8 - PONY_ACTOR_HEAP) != 0;
        best = !reading.is_lower_bound || heap.used > best.used ? heap : best;
    }
    /* It may be collecting, which clears the marks of live objects. */
    reading.is_lower_bound |= scheduler->current == actor.id;
    reading.used_bytes = best.used + 1;
    reading.allocated_bytes = best.allocated + 1;
    reading.objects = best.objects + 1;
    walk_queue(survey, after[1], after[PONY_ACTOR_QUEUE_TAIL / 8], &gauges);

    struct hash_map references;

    memcpy(&references, &after[(layout->actor_gc + GC_FOREIGN) / 8], sizeof(references));
    gauges.actor_map_bytes = walk_actor_map(survey, &references);
    add_gauges(&reading, &gauges);
    scheduler->gauges.queued_messages += gauges.queued_messages;
    scheduler->gauges.queued_bytes += gauges.queued_bytes;
    scheduler->gauges.actor_map_bytes += gauges.actor_map_bytes;
    survey->sink->take(survey->sink->context, &reading, survey->memory);
}

static void add_scheduler(struct survey *survey, u64 address)
{
    u64 current = memory_word(survey->memory, address + survey->config->layout.scheduler_current);

    array_push(&survey->schedulers, {.address = address,
                                     .thread_pointer = memory_word(survey->memory, address),
                                     .current = current});
    add_actor(survey, (struct known_context){.id = current});
}

static void read_scheduler(struct survey *survey, const struct scheduler *scheduler)
{
    struct reading reading = {
        .subject = SUBJECT_THREAD_POINTER, .id = scheduler->thread_pointer, .is_lower_bound = true};
    s32 index = (s32)memory_word(survey->memory, scheduler->address + SCHEDULER_INDEX);
    struct hash_map mutes = {0};
    struct {
        u64 actor;
        struct hash_map senders;
    } mute;

    survey->generation++;
    memory_read(survey->memory, scheduler->address + survey->config->layout.scheduler_mutes, &mutes,
                sizeof(mutes));

    u64 bytes = map_bytes(&mutes);

    for (u64 at = 0; next_entry(survey, &mutes, &at, &mute, sizeof(mute));)
        bytes += MUTE_REFERENCE_SIZE + map_bytes(&mute.senders);
    if (index >= 0)
        reading_add(&reading, MEASURE_GAUGE, "scheduler_index", index);
    reading_add(&reading, MEASURE_GAUGE, "mute_map_bytes", bytes);
    add_gauges(&reading, &scheduler->gauges);
    survey->sink->take(survey->sink->context, &reading, survey->memory);
}

void pony_read_statistics(struct runtime_instance *instance, const struct memory *memory,
                          const struct reading_sink *sink)
{
    const struct pony *pony = (const struct pony *)instance->interpreter;
    const struct pony_config *config = (const struct pony_config *)instance->config.words;
    struct survey survey = {pony, config, memory, sink, .actors = TABLE_OF(struct known_context)};
    u64 first = memory_word(memory, config->bias + pony->schedulers);
    u32 count = memory_word(memory, config->bias + pony->scheduler_count);
    u64 pinned =
        pony->pinned_scheduler ? memory_word(memory, config->bias + pony->pinned_scheduler) : 0;

    if (!first || !count)
        return;
    survey.pages = alloc_zeroed(CACHED_PAGES * sizeof(*survey.pages));
    for (size_t i = 0; i < sink->known_count; i++)
        add_actor(&survey, sink->known[i]);
    for (u64 i = 0; i < MIN(count, MAX_SCHEDULERS); i++)
        add_scheduler(&survey, first + i * config->layout.scheduler_size);
    if (pinned)
        add_scheduler(&survey, pinned);
    for (u32 id = 0; id < table_count(&survey.actors); id++)
        read_actor(&survey, *(const struct known_context *)table_value(&survey.actors, id));
    survey.reads = survey.steps = 0;
    array_for_each (scheduler, &survey.schedulers)
        read_scheduler(&survey, scheduler);
    array_free(&survey.schedulers);
    table_free(&survey.actors);
    free(survey.pages);
}
