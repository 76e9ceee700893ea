/* The server's event loop, and the limits on what a client can make it hold. */
#include "serve/internal.h"

#include "base/log.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/listener.h>
#include <stdarg.h>
#include <unistd.h>

#define MAX_HEADER_SIZE 8192
#define MAX_UNSENT_BYTES (128U << 20)
#define ACCEPT_PAUSE_US 100000
#define LAST_ANSWERS_US 1000000

static void on_sent(const void *data, size_t size, void *context)
{
    struct server *server = context;

    free((void *)data);
    server->unsent_bytes -= size;
    if (server->is_ending && !server->unsent_bytes)
        event_base_loopexit(server->base, NULL);
}

static void send_body(struct server *server, struct evhttp_request *request, int status,
                      const char *content_type, struct buffer *body)
{
    struct evkeyvalq *headers = evhttp_request_get_output_headers(request);

    evhttp_add_header(headers, "Content-Type", content_type);
    evhttp_add_header(headers, "X-Content-Type-Options", "nosniff");
    evhttp_add_header(headers, "Cache-Control", "no-store");
    server->unsent_bytes += body->size;
    if (!body->size || evbuffer_add_reference(evhttp_request_get_output_buffer(request), body->data,
                                              body->size, on_sent, server))
        on_sent(body->data, body->size, server);
    *body = (struct buffer){0};
    evhttp_send_reply(request, status, NULL, NULL);
}

void server_reply(struct server *server, struct evhttp_request *request, const char *content_type,
                  struct buffer *body)
{
    if (server->unsent_bytes > MAX_UNSENT_BYTES)
        server_refuse(server, request, HTTP_SERVUNAVAIL,
                      "other clients have %u MiB of answers still to read; try again later",
                      MAX_UNSENT_BYTES >> 20);
    else
        send_body(server, request, HTTP_OK, content_type, body);
    buffer_free(body);
}

void server_refuse(struct server *server, struct evhttp_request *request, int status,
                   const char *format, ...)
{
    struct buffer body = {0};
    va_list arguments;

    va_start(arguments, format);
    SCOPED char *text = alloc_vprintf(format, arguments);
    va_end(arguments);
    buffer_printf(&body, "%s\n", text);
    server->refusals++;
    /* With this, `go tool pprof` shows the text. */
    evhttp_add_header(evhttp_request_get_output_headers(request), "X-Go-Pprof", "1");
    send_body(server, request, status, "text/plain; charset=utf-8", &body);
}

/* evhttp would go on reading what a client sends behind a request that waits. */
static struct bufferevent *new_connection(struct event_base *base, void *context)
{
    struct bufferevent *connection = bufferevent_socket_new(base, -1, 0);

    (void)context;
    if (connection)
        bufferevent_setwatermark(connection, EV_READ, 0, 2 * (size_t)MAX_HEADER_SIZE);
    return connection;
}

static void resume_accepting(evutil_socket_t fd, short what, void *listener)
{
    (void)fd, (void)what;
    evconnlistener_enable(listener);
}

/* The descriptors have run out. Further connections wait in the kernel until one closes. */
static void pause_accepting(struct evconnlistener *listener, void *context)
{
    static bool was_told;

    (void)context;
    if (!was_told)
        log_warning("the HTTP server has too many connections; new ones wait until others close");
    was_told = true;
    evconnlistener_disable(listener);
    event_base_once(evconnlistener_get_base(listener), -1, EV_TIMEOUT, resume_accepting, listener,
                    &(struct timeval){0, ACCEPT_PAUSE_US});
}

static void on_messages(struct bufferevent *channel, void *server)
{
    struct evbuffer *input = bufferevent_get_input(channel);
    struct message message;

    while (evbuffer_copyout(input, &message, sizeof(message)) == sizeof(message) &&
           evbuffer_get_length(input) - sizeof(message) >= message.size) {
        evbuffer_drain(input, sizeof(message));
        answers_take(server, &message, evbuffer_pullup(input, (ssize_t)message.size));
        evbuffer_drain(input, message.size);
    }
}

static void on_channel_end(struct bufferevent *channel, short what, void *context)
{
    struct server *server = context;

    (void)what;
    bufferevent_disable(channel, EV_READ | EV_WRITE);
    answers_finish(server);
    server->is_ending = true;
    event_base_loopexit(server->base,
                        server->unsent_bytes ? &(struct timeval){0, LAST_ANSWERS_US} : NULL);
}

static void on_slice_due(evutil_socket_t fd, short what, void *server)
{
    (void)fd, (void)what;
    answers_want_slice(server);
}

static bool set_up(struct server *server, int listener, int channel)
{
    struct evhttp *http = evhttp_new(server->base);
    struct evhttp_bound_socket *bound =
        http ? evhttp_accept_socket_with_handle(http, listener) : NULL;

    server->channel = bufferevent_socket_new(server->base, channel, 0);
    server->slice_timer = evtimer_new(server->base, on_slice_due, server);
    if (!bound || !server->channel || !server->slice_timer)
        return false;
    evconnlistener_set_error_cb(evhttp_bound_socket_get_listener(bound), pause_accepting);
    evhttp_set_max_headers_size(http, MAX_HEADER_SIZE);
    evhttp_set_max_body_size(http, 0);
    evhttp_set_timeout(http, IDLE_SECONDS);
    evhttp_set_bevcb(http, new_connection, NULL);
    evhttp_set_gencb(http, routes_handle, server);
    bufferevent_setcb(server->channel, on_messages, NULL, on_channel_end, server);
    return write(channel, "", 1) == 1 && !evutil_make_socket_nonblocking(channel) &&
           !bufferevent_enable(server->channel, EV_READ);
}

int server_run(const struct server_settings *settings, int listener, int channel)
{
    static struct server server;

    server = (struct server){.settings = settings,
                             .recent = alloc_zeroed(settings->event_count * sizeof(struct recent)),
                             .spare_descriptor = dup(STDIN_FILENO),
                             .base = event_base_new()};
    if (server.base && set_up(&server, listener, channel) && !event_base_dispatch(server.base))
        return EXIT_SUCCESS;
    log_error("the HTTP server's event loop failed; check the limits with `ulimit -a`");
    return EXIT_FAILURE;
}
