#include "run/feed.h"

#include "base/clock.h"
#include "base/log.h"
#include "output/metrics.h"
#include "serve/channel.h"

#include <errno.h>

/* Without requests, slices still keep memory flat and the page's minute moving. */
#define LONGEST_SLICE (5 * NS_PER_SECOND)

/* However many requests come, slices take at most about a fifth of the tracer's time. */
#define SHORTEST_PAUSE (100 * NS_PER_MS)
#define LONGEST_PAUSE (2 * NS_PER_SECOND)
#define PAUSE_FACTOR 4

#define MAX_UNSENT_BYTES (32U << 20)
#define LAST_SLICE_PATIENCE_MS 1000

static void queue(struct feed *feed, struct message message, struct buffer *body)
{
    message.size = body->size;
    buffer_add(&feed->unsent, &message, sizeof(message));
    buffer_add(&feed->unsent, body->data, body->size);
    buffer_free(body);
}

static void flush(struct feed *feed)
{
    struct buffer *unsent = &feed->unsent;
    ssize_t size = unsent->size ? send(feed->server.channel, unsent->data, unsent->size,
                                       MSG_DONTWAIT | MSG_NOSIGNAL)
                                : 0;

    if (size > 0)
        memmove(unsent->data, unsent->data + size, unsent->size -= size);
    if (!unsent->size)
        buffer_free(unsent);
}

/* A slice's notes count from the attach, as the server keeps only the last one's. */
static void queue_slice(struct feed *feed, const struct results *results)
{
    u64 start = feed->recording->period_start_ns;
    struct message message = {MESSAGE_TITLE, .start_ns = start,
                              .end_ns = start + results->duration_ns};
    struct buffer body = {0};

    if (feed->unsent.size > MAX_UNSENT_BYTES)
        return;
    buffer_add_text(&body, results->collector->description);
    queue(feed, message, &body);
    for (message.kind = MESSAGE_PROFILE; message.event < EVENT_COUNT; message.event++) {
        struct profile *profile = results->profiles[message.event];

        if (!profile)
            continue;
        array_for_each (note, &profile->comments) {
            char *text = alloc_printf("since the attach: %s", profile_string(profile, *note));

            *note = profile_add_string(profile, text);
            free(text);
        }
        pprof_encode(profile, &results->options->grouping, &body);
        queue(feed, message, &body);
    }
    message.kind = MESSAGE_SLICE_END;
    queue(feed, message, &body);
}

static void cut_slice(struct feed *feed)
{
    u64 started = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    struct results results = recording_gather(feed->recording, NULL);

    queue_slice(feed, &results);
    recording_next_period(feed->recording, &results);

    u64 pause = (clock_ns(CLOCK_THREAD_CPUTIME_ID) - started) * PAUSE_FACTOR;

    feed->next_slice_ns = now_ns() + MIN(MAX(pause, SHORTEST_PAUSE), LONGEST_PAUSE);
    feed->is_slice_wanted = false;
}

static void queue_metrics(struct feed *feed)
{
    const struct collector *collector = feed->recording->collector;
    struct buffer body = {0};

    if (feed->metrics_read_ns == collector->statistician->read_time ||
        feed->unsent.size > MAX_UNSENT_BYTES)
        return;
    feed->metrics_read_ns = collector->statistician->read_time;
    metrics_encode(&collector->statistician->statistics, collector->totals.samples, &body);
    queue(feed, (struct message){.kind = MESSAGE_METRICS}, &body);
}

/* Returns false if the server has gone. */
static bool hear_server(struct feed *feed)
{
    char wishes[4096];
    ssize_t size = recv(feed->server.channel, wishes, sizeof(wishes), MSG_DONTWAIT);

    feed->is_slice_wanted |= size > 0;
    return size > 0 || (size < 0 && (errno == EAGAIN || errno == EINTR));
}

static u64 slice_due(const struct feed *feed)
{
    return MAX(feed->next_slice_ns,
               feed->is_slice_wanted ? 0 : feed->recording->period_start_ns + LONGEST_SLICE);
}

static u64 poll_feed(void *context, struct pollfd *wait)
{
    struct feed *feed = context;

    if ((wait->revents & ~POLLOUT) && !hear_server(feed)) {
        log_error("the HTTP server has ended, so recording ends too; start the tracer again");
        feed->has_failed = true;
        return LOOP_QUIT;
    }
    if (now_ns() >= slice_due(feed))
        cut_slice(feed);
    queue_metrics(feed);
    flush(feed);
    /* Once a slice is wanted, more wishes would only wake the loop. */
    *wait = (struct pollfd){
        feed->server.channel,
        (short)((feed->is_slice_wanted ? 0 : POLLIN) | (feed->unsent.size ? POLLOUT : 0)), 0};
    return slice_due(feed) - MIN(now_ns(), slice_due(feed));
}

bool feed_open(struct feed *feed, const struct options *options)
{
    return server_start(&feed->server,
                        (struct server_settings){options->access, &options->grouping, event_names,
                                                 options->events, EVENT_COUNT});
}

struct loop_task feed_start(struct feed *feed, struct recording *recording)
{
    feed->recording = recording;
    return (struct loop_task){poll_feed, feed};
}

int feed_finish(struct feed *feed)
{
    struct results results = recording_gather(feed->recording, NULL);
    struct pollfd wait = {feed->server.channel, POLLOUT, 0};

    queue_slice(feed, &results);
    while (feed->unsent.size && poll(&wait, 1, LAST_SLICE_PATIENCE_MS) > 0 &&
           wait.revents == POLLOUT)
        flush(feed);
    buffer_free(&feed->unsent);
    server_stop(&feed->server);
    recording_print_totals(feed->recording, &results);

    int status = results_status(&results, !feed->has_failed);

    results_free(&results);
    return status;
}
