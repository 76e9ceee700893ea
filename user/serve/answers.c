/* Makes profiles and the page from slices. A request has a slice end as it arrives, and another
 * when its time is over, so that it gets neither older samples nor stale ones. */
#include "serve/internal.h"

#include "base/clock.h"
#include "base/log.h"
#include "input/input.h"
#include "output/format.h"

#include <event2/bufferevent.h>
#include <event2/event.h>
#include <malloc.h>
#include <poll.h>

#define MAX_WAITING 32
#define MAX_HEAP_SUM_SIZE 200000

/* How long a slice may take to come, on a busy machine with large files to name. */
#define SLICE_PATIENCE_SECONDS 60

void answers_want_slice(const struct server *server)
{
    bufferevent_write(server->channel, "", 1);
}

static bool is_heap(const struct server *server, u32 event)
{
    return strcmp(server->settings->event_names[event], "heap") == 0;
}

static u64 due_time(const struct waiting_request *waiting)
{
    return waiting->start_ns ? waiting->start_ns + waiting->question.seconds * NS_PER_SECOND
                             : waiting->asked_ns;
}

static void schedule_slice(struct server *server)
{
    u64 due = UINT64_MAX, now = now_ns();

    array_for_each (waiting, &server->waiting)
        due = MIN(due, due_time(waiting));
    if (due == UINT64_MAX)
        return;

    u64 wait = due - MIN(due, now);

    evtimer_add(server->slice_timer, (&(struct timeval){(time_t)(wait / NS_PER_SECOND),
                                                        (long)(wait % NS_PER_SECOND / 1000)}));
}

static bool has_hung_up(struct evhttp_connection *connection)
{
    int fd = bufferevent_getfd(evhttp_connection_get_bufferevent(connection));

    return poll(&(struct pollfd){fd, POLLRDHUP, 0}, 1, 0) > 0;
}

/* While a request waits, evhttp may not notice that its client has gone. If it does, it leaves the
 * request to the handler. */
static bool is_still_wanted(struct waiting_request *waiting)
{
    struct evhttp_connection *connection = evhttp_request_get_connection(waiting->request);

    if (connection && !has_hung_up(connection))
        return true;
    if (connection)
        evhttp_connection_free(connection);
    else
        evhttp_request_free(waiting->request);
    combination_free(&waiting->sum);
    return false;
}

void answers_ask(struct server *server, struct evhttp_request *request, struct question question)
{
    array_keep_if(&server->waiting, waiting, is_still_wanted(waiting));
    if (server->waiting.count >= MAX_WAITING) {
        server_refuse(server, request, HTTP_SERVUNAVAIL,
                      "%d requests are waiting for profiles already; try again later", MAX_WAITING);
        return;
    }
    evhttp_connection_set_timeout(evhttp_request_get_connection(request),
                                  (int)question.seconds + SLICE_PATIENCE_SECONDS);
    array_push(&server->waiting, {request, question, now_ns(), 0, {0}});
    schedule_slice(server);
}

static void add_note(struct profile *profile, char *text)
{
    profile_add_comment(profile, text);
    free(text);
}

/* The profile may be one that is kept, so it is left as it was. */
static int encode(struct server *server, const struct question *question, struct profile *profile,
                  struct buffer *body)
{
    size_t note_count = profile->comments.count;
    u32 default_type = profile->default_sample_type;
    int named = profile_find_sample_type(profile, question->sample_type ?: "");

    if (server->missed_ns)
        add_note(profile, alloc_printf("%s in all left out, because the HTTP server fell behind",
                                       units_duration(server->missed_ns).text));
    if (profile == server->heap.profile && server->heap_restarts)
        add_note(profile, alloc_text("alloc_* count from the label counted_since, not from the "
                                     "attach: the sums grew too large, and began again"));
    if (question->is_for_page)
        profile->title = profile_add_string(profile, buffer_text(&server->title));
    profile->default_sample_type = named < 0 ? default_type : (u32)named;

    const struct server_settings *settings = server->settings;
    struct served_events events = {settings->event_names, settings->is_recorded,
                                   settings->event_count, question->event};
    int error = question->is_for_page ? html_encode_live(profile, settings->grouping, &events, body)
                                      : pprof_encode(profile, settings->grouping, body);

    profile->default_sample_type = default_type;
    profile->comments.count = note_count;
    return error;
}

static void answer(struct server *server, struct waiting_request *waiting)
{
    const struct question *question = &waiting->question;
    bool is_whole_heap =
        is_heap(server, question->event) && !question->seconds && !question->is_for_page;
    SCOPED struct buffer body = {0};

    if (!question->seconds && !is_whole_heap)
        waiting->sum = recent_sum(&server->recent[question->event]);

    struct profile *profile = is_whole_heap ? server->heap.profile : waiting->sum.profile;

    /* A store files a profile under its time, and refuses one that is old. */
    if (profile && !question->seconds && !question->is_for_page) {
        profile->start_time_ns = clock_ns(CLOCK_REALTIME);
        profile->duration_ns = 0;
        profile->needs_distinct_addresses = is_whole_heap;
    }
    evhttp_connection_set_timeout(evhttp_request_get_connection(waiting->request), IDLE_SECONDS);
    if (!profile || encode(server, question, profile, &body))
        server_refuse(server, waiting->request, HTTP_SERVUNAVAIL,
                      "no profile could be made; the tracer's messages say why");
    else
        server_reply(
            server, waiting->request,
            question->is_for_page ? "text/html; charset=utf-8" : "application/octet-stream", &body);
    combination_free(&waiting->sum);
}

static void take_profile(struct server *server, const struct message *message, const void *body)
{
    struct input input = input_parse(body, message->size);
    const struct profile *slice = input.profile;

    if (!slice) {
        log_warning("the HTTP server cannot use a slice of the recording: %s", input.problem);
        server->missed_ns += message->end_ns - message->start_ns;
        input_free(&input);
        return;
    }
    recent_add(&server->recent[message->event], slice);
    array_for_each (waiting, &server->waiting)
        if (waiting->start_ns && waiting->question.event == message->event)
            sum_add(&waiting->sum, slice);
    if (is_heap(server, message->event)) {
        if (sum_size(&server->heap) > MAX_HEAP_SUM_SIZE) {
            combination_free(&server->heap);
            server->heap_restarts++;
        }
        /* A reader that subtracts one answer from the next then sees new stacks, not a fall. */
        if (!server->heap.profile)
            server->heap.counted_since = (s64)(slice->start_time_ns / NS_PER_MS);
        sum_add(&server->heap, slice);
    }
    input_free(&input);
}

/* Returns whether it still waits. */
static bool advance(struct server *server, struct waiting_request *waiting, u64 end_ns)
{
    if (!is_still_wanted(waiting))
        return false;
    if (end_ns < due_time(waiting))
        return true;
    if (waiting->question.seconds && !waiting->start_ns) {
        waiting->start_ns = end_ns;
        return true;
    }
    answer(server, waiting);
    return false;
}

static void end_slice(struct server *server, const struct message *message)
{
    server->missed_ns += server->slice_end_ns ? message->start_ns - server->slice_end_ns : 0;
    server->slice_end_ns = message->end_ns;
    array_keep_if(&server->waiting, waiting, advance(server, waiting, message->end_ns));
    schedule_slice(server);
    malloc_trim(0);
}

void answers_take(struct server *server, const struct message *message, const void *body)
{
    struct buffer *text = message->kind == MESSAGE_TITLE ? &server->title : &server->metrics;

    if (message->kind == MESSAGE_PROFILE) {
        take_profile(server, message, body);
    } else if (message->kind == MESSAGE_SLICE_END) {
        end_slice(server, message);
    } else {
        text->size = 0;
        buffer_add(text, body, message->size);
    }
}

void answers_finish(struct server *server)
{
    array_for_each (waiting, &server->waiting)
        if (is_still_wanted(waiting))
            answer(server, waiting);
    array_free(&server->waiting);
}
