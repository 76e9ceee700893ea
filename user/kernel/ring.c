/* Reads the ring buffer, and keeps it from overflowing while the tracer is busy. */
#include "kernel/internal.h"

#include "base/clock.h"

#include <errno.h>

#define DRAIN_NS (100 * NS_PER_MS)
#define HOLD_INTERVAL_NS (20 * NS_PER_MS)
#define MAX_HELD_WORDS ((128U << 20) / sizeof(u64))

static size_t words_for(size_t size)
{
    return 1 + (size + sizeof(u64) - 1) / sizeof(u64);
}

static int hold(struct ring *ring, const void *record, size_t size)
{
    array_reserve(&ring->held, words_for(size));
    ring->held.items[ring->held.count] = size;
    memcpy(&ring->held.items[ring->held.count + 1], record, size);
    ring->held.count += words_for(size);
    return ring->held.count < MAX_HELD_WORDS ? 0 : -EINTR;
}

/* A target can fill the ring as fast as it is read, and the event loop must still turn. */
static int on_record(void *context, void *record, size_t size)
{
    struct kernel *kernel = context;
    struct ring *ring = &kernel->ring;

    if (ring->is_holding)
        return hold(ring, record, size);
    ring->handle(ring->context, record, size);
    return !kernel->is_stopped && now_ns() > ring->deadline ? -EINTR : 0;
}

int kernel_open_ring(struct kernel *kernel)
{
    sem_init(&kernel->ring.stop, 0, 0);
    kernel->ring.reader = ring_buffer__new(MAP_FD(kernel, ring), on_record, kernel, NULL);
    return kernel->ring.reader ? 0 : -errno;
}

int kernel_ring_fd(const struct kernel *kernel)
{
    return MAP_FD(kernel, ring);
}

static void hold_what_waits(struct ring *ring)
{
    ring->is_holding = true;
    if (ring->held.count < MAX_HELD_WORDS)
        ring_buffer__consume(ring->reader);
    ring->is_holding = false;
}

static void *hold_until_stopped(void *context)
{
    struct ring *ring = context;

    for (;;) {
        struct timespec next = as_timespec(now_ns() + HOLD_INTERVAL_NS);

        if (!sem_clockwait(&ring->stop, CLOCK_MONOTONIC, &next))
            return NULL;
        hold_what_waits(ring);
    }
}

void kernel_hold_records(struct kernel *kernel)
{
    struct ring *ring = &kernel->ring;

    if (!ring->has_holder)
        ring->has_holder = !pthread_create(&ring->holder, NULL, hold_until_stopped, ring);
}

static void stop_holding(struct ring *ring)
{
    if (!ring->has_holder)
        return;
    sem_post(&ring->stop);
    pthread_join(ring->holder, NULL);
    ring->has_holder = false;
}

bool kernel_drain(struct kernel *kernel, kernel_record_fn *handle, void *context)
{
    struct ring *ring = &kernel->ring;

    stop_holding(ring);
    if (ring->held.count)
        hold_what_waits(ring); /* newer records go behind the held ones */
    ring->handle = handle;
    ring->context = context;
    ring->deadline = now_ns() + DRAIN_NS;
    while (ring->next_held < ring->held.count) {
        u64 *size = &ring->held.items[ring->next_held];

        ring->next_held += words_for(*size);
        if (on_record(kernel, size + 1, *size))
            return false;
    }
    array_free(&ring->held);
    ring->next_held = 0;
    return ring_buffer__consume(ring->reader) != -EINTR;
}

void kernel_close_ring(struct kernel *kernel)
{
    stop_holding(&kernel->ring);
    array_free(&kernel->ring.held);
    ring_buffer__free(kernel->ring.reader);
}
