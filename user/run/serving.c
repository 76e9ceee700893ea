#include "run/serving.h"

#include "base/clock.h"
#include "base/log.h"
#include "output/metrics.h"
#include "run/summary.h"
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

static void queue(struct serving *serving, struct message message, struct buffer *body)
{
    message.size = body->size;
    buffer_add(&serving->unsent, &message, sizeof(message));
    buffer_add(&serving->unsent, body->data, body->size);
    buffer_free(body);
}

static void flush(struct serving *serving)
{
    struct buffer *unsent = &serving->unsent;
    ssize_t size = unsent->size ? send(serving->server.channel, unsent->data, unsent->size,
                                       MSG_DONTWAIT | MSG_NOSIGNAL)
                                : 0;

    if (size > 0)
        memmove(unsent->data, unsent->data + size, unsent->size -= size);
    if (!unsent->size)
        buffer_free(unsent);
}

/* A slice's notes count from the attach, as the server keeps only the last one's. */
static void queue_slice(struct serving *serving)
{
    const struct recording *recording = serving->recording;
    const struct period *period = &recording->events.period;
    struct message message = {MESSAGE_TITLE, .start_ns = period->start_ns,
                              .end_ns = period->end_ns};
    struct buffer body = {0};

    if (serving->unsent.size > MAX_UNSENT_BYTES)
        return;
    buffer_add_text(&body, recording->model.description);
    queue(serving, message, &body);
    for (message.kind = MESSAGE_PROFILE; message.event < event_count; message.event++) {
        const struct event *event = events_find(&recording->events, event_list[message.event]);
        struct profile *profile = event ? event->profile : NULL;

        if (!profile)
            continue;
        array_for_each (note, &profile->comments) {
            SCOPED char *text =
                alloc_printf("since the attach: %s", profile_string(profile, *note));

            *note = profile_add_string(profile, text);
        }
        pprof_encode(profile, &recording->config->grouping, &body);
        queue(serving, message, &body);
    }
    message.kind = MESSAGE_SLICE_END;
    queue(serving, message, &body);
}

static void cut_slice(struct serving *serving)
{
    u64 started = clock_ns(CLOCK_THREAD_CPUTIME_ID);

    recording_gather(serving->recording, NULL);
    queue_slice(serving);
    recording_next_period(serving->recording);

    u64 pause = (clock_ns(CLOCK_THREAD_CPUTIME_ID) - started) * PAUSE_FACTOR;

    serving->next_slice_ns = now_ns() + MIN(MAX(pause, SHORTEST_PAUSE), LONGEST_PAUSE);
    serving->is_slice_wanted = false;
}

static void queue_metrics(struct serving *serving)
{
    const struct stats_tracker *tracker = reporter_tracker(serving->recording->reporter);
    struct buffer body = {0};

    if (serving->metrics_read_ns == tracker->read_time || serving->unsent.size > MAX_UNSENT_BYTES)
        return;
    serving->metrics_read_ns = tracker->read_time;
    metrics_encode(&tracker->statistics, tracker->engine->totals.samples, &body);
    queue(serving, (struct message){.kind = MESSAGE_METRICS}, &body);
}

/* Returns false if the server has gone. */
static bool hear_server(struct serving *serving)
{
    char wishes[4096];
    ssize_t size = recv(serving->server.channel, wishes, sizeof(wishes), MSG_DONTWAIT);

    serving->is_slice_wanted |= size > 0;
    return size > 0 || (size < 0 && (errno == EAGAIN || errno == EINTR));
}

static u64 slice_due(const struct serving *serving)
{
    return MAX(
        serving->next_slice_ns,
        serving->is_slice_wanted ? 0 : serving->recording->events.period.start_ns + LONGEST_SLICE);
}

static u64 poll_serving(void *context, struct pollfd *wait)
{
    struct serving *serving = context;

    if ((wait->revents & ~POLLOUT) && !hear_server(serving)) {
        log_error("the HTTP server has ended, so recording ends too; start the tracer again");
        serving->has_failed = true;
        return LOOP_QUIT;
    }
    if (now_ns() >= slice_due(serving))
        cut_slice(serving);
    queue_metrics(serving);
    flush(serving);
    /* Once a slice is wanted, more wishes would only wake the loop. */
    *wait = (struct pollfd){
        serving->server.channel,
        (short)((serving->is_slice_wanted ? 0 : POLLIN) | (serving->unsent.size ? POLLOUT : 0)), 0};
    return time_until(slice_due(serving));
}

bool serving_open(struct serving *serving, const struct run_config *config)
{
    const char *names[MAX_EVENTS];
    bool is_recorded[MAX_EVENTS];

    for (size_t i = 0; i < event_count; i++) {
        names[i] = event_list[i]->name;
        is_recorded[i] = config->shown_events >> i & 1;
    }
    return server_start(&serving->server,
                        (struct server_settings){config->access, &config->grouping, names,
                                                 is_recorded, event_count});
}

struct loop_task serving_start(struct serving *serving, struct recording *recording)
{
    serving->recording = recording;
    return (struct loop_task){poll_serving, serving};
}

int serving_finish(struct serving *serving)
{
    struct pollfd wait = {serving->server.channel, POLLOUT, 0};

    recording_gather(serving->recording, NULL);
    queue_slice(serving);
    while (serving->unsent.size && poll(&wait, 1, LAST_SLICE_PATIENCE_MS) > 0 &&
           wait.revents == POLLOUT)
        flush(serving);
    buffer_free(&serving->unsent);
    server_stop(&serving->server);
    summary_print_totals(serving->recording);
    return recording_exit_status(serving->recording, !serving->has_failed);
}
