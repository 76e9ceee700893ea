#include "runtime/header/readings.h"

#define SAME_FIELD(ours, theirs, field)                                                            \
    _Static_assert(offsetof(struct ours, field) == offsetof(struct theirs, field), #field)

SAME_FIELD(header_frame, tracer_frame, stack_pointer);
SAME_FIELD(header_frame, tracer_frame, line);
SAME_FIELD(header_context, tracer_context, heap_bytes);
SAME_FIELD(header_context, tracer_context, stack_pointer);
SAME_FIELD(header_context, tracer_context, heap_peak);
SAME_FIELD(header_thread, tracer_thread, tid);
SAME_FIELD(header_thread, tracer_thread, own);
_Static_assert(HEADER_BUCKET(0x123456789ULL) == TRACER_BUCKET(0x123456789ULL), "bucket");
_Static_assert(HEADER_CHUNKS_OFFSET == offsetof(struct tracer_root, chunks), "root");
_Static_assert(HEADER_CONTEXT_SIZE == sizeof(tracer_context) &&
                   HEADER_CHUNK_CONTEXTS == TRACER_CHUNK_CONTEXTS,
               "chunk");
_Static_assert((int)HEADER_PUSH == TRACER_EVENT_PUSH, "events");
_Static_assert(sizeof(struct shared_answer) == sizeof(struct tracer_answer) &&
                   SHARED_ANSWERS == TRACER_SHARED_ANSWERS,
               "answers");

#define REPORT_TAGS (15ULL << 60)

struct root_reader {
    const struct memory *memory;
    const struct reading_sink *sink;
    struct header_counters counters;
    bool is_final;
};

struct counted_context {
    struct header_context context;
    u64 counters[HEADER_MAX_COUNTERS];
};

static bool read_counter_names(struct root_reader *reader, u64 address)
{
    struct header_counters *counters = &reader->counters;

    if (!memory_read(reader->memory, address, &counters->count, sizeof(counters->count)) ||
        counters->count > HEADER_MAX_COUNTERS ||
        !memory_read(reader->memory, address + offsetof(struct header_counters, items),
                     counters->items, counters->count * sizeof(*counters->items)))
        return false;
    for (u32 i = 0; i < counters->count; i++)
        counters->items[i].name[sizeof(counters->items[i].name) - 1] = '\0';
    return true;
}

/* With no `values`, the process's own. */
static void hand_over(const struct root_reader *reader, struct reading *reading, const u64 *values)
{
    reading->is_final = reader->is_final;
    for (u32 i = 0; i < reader->counters.count; i++)
        reading_add(reading, MEASURE_COUNTER, reader->counters.items[i].name,
                    values ? values[i] : reader->counters.items[i].value);
    reader->sink->take(reader->sink->context, reading, reader->memory);
}

static void take_context(const struct root_reader *reader, u64 address,
                         const struct counted_context *read, bool is_closed)
{
    struct reading reading = {
        .id = address,
        .serial = read->context.serial,
        .label =
            read->context.name ? read->context.name | HEADER_IS_TEXT : address | HEADER_IS_UNNAMED,
        .used_bytes = read->context.heap_bytes,
        .peak_bytes = read->context.heap_peak,
        .is_closed = is_closed,
    };

    hand_over(reader, &reading, read->counters);
}

static void take_reported_context(const struct root_reader *reader, u64 address, bool is_closed)
{
    struct memory pieces = {.pieces = reader->memory->pieces,
                            .pieces_size = reader->memory->pieces_size};
    struct counted_context read;

    if (memory_read(&pieces, address, &read,
                    sizeof(read.context) + reader->counters.count * sizeof(u64)))
        take_context(reader, address, &read, is_closed);
}

/* Returns the next in its bucket. */
static u64 take_thread(const struct root_reader *reader, u64 address)
{
    struct {
        struct header_thread thread;
        u64 counters[HEADER_MAX_COUNTERS];
    } read;

    if (!memory_read(reader->memory, address, &read,
                     sizeof(read.thread) + reader->counters.count * sizeof(u64)))
        return 0;
    hand_over(reader, &(struct reading){.subject = SUBJECT_THREAD, .id = read.thread.tid},
              read.counters);
    return read.thread.next;
}

static void read_root(struct root_reader *reader, u64 root)
{
    u64 buckets[HEADER_THREAD_BUCKETS],
        chunk = memory_word(reader->memory, root + HEADER_CHUNKS_OFFSET);
    struct {
        u64 next;
        struct {
            struct counted_context counted;
            u64 next_unused;
        } slots[HEADER_CHUNK_CONTEXTS];
    } read;
    size_t steps = 0;

    if (!read_counter_names(reader, root + HEADER_COUNTERS_OFFSET) ||
        !memory_read(reader->memory, root, buckets, sizeof(buckets)))
        return;
    hand_over(reader,
              &(struct reading){.subject = SUBJECT_PROCESS, .id = root + HEADER_COUNTERS_OFFSET},
              NULL);
    for (size_t i = 0; reader->counters.count && i < HEADER_THREAD_BUCKETS; i++)
        for (u64 thread = buckets[i]; thread && steps++ < MAX_THREADS;)
            thread = take_thread(reader, thread);
    for (steps = 0;
         chunk && steps < MAX_CONTEXTS && memory_read(reader->memory, chunk, &read, sizeof(read));
         chunk = read.next)
        for (size_t i = 0; i < HEADER_CHUNK_CONTEXTS; i++, steps++)
            if (read.slots[i].counted.context.is_open)
                take_context(reader, chunk + sizeof(u64) + i * HEADER_CONTEXT_SIZE,
                             &read.slots[i].counted, false);
    if (chunk && steps >= MAX_CONTEXTS)
        reader->sink->take(reader->sink->context,
                           &(struct reading){.subject = SUBJECT_PROCESS, .is_lower_bound = true},
                           reader->memory);
}

void header_read_statistics(struct runtime_instance *instance, const struct memory *memory,
                            const struct reading_sink *sink)
{
    const struct header_config *config = (const struct header_config *)instance->config.words;
    struct root_reader reader = {.memory = memory, .sink = sink};
    u64 roots[HEADER_MAX_ROOTS];

    for (size_t i = 0; i < config->count; i++) {
        size_t first = 0;

        roots[i] = memory_word(memory, config->root_pointers[i]);
        while (roots[first] != roots[i])
            first++;
        if (first == i)
            read_root(&reader, roots[i]);
    }
}

void header_read_report(const struct runtime_instance *instance, const struct memory *memory,
                        u64 address, const struct reading_sink *sink)
{
    struct root_reader reader = {
        .memory = memory, .sink = sink, .is_final = address & HEADER_REPORT_AT_EXIT};
    const struct memory_piece *first = memory->pieces;
    u64 subject = address & ~REPORT_TAGS;

    (void)instance;
    if (memory->pieces_size < sizeof(*first) || !read_counter_names(&reader, first->address))
        return;
    if (address & HEADER_REPORT_CLOSED)
        take_reported_context(&reader, subject, true);
    else if (address & HEADER_REPORT_THREAD)
        take_thread(&reader, subject);
    else if (!(address & HEADER_REPORT_CHUNK))
        hand_over(&reader, &(struct reading){.subject = SUBJECT_PROCESS, .id = subject}, NULL);
    for (size_t i = 0; (address & HEADER_REPORT_CHUNK) && i < HEADER_CHUNK_CONTEXTS; i++)
        take_reported_context(&reader, subject + sizeof(u64) + i * HEADER_CONTEXT_SIZE, false);
}
