/* From a request to the question that it asks. No text of a request goes into an answer. */
#include "serve/internal.h"

#include "base/clock.h"
#include "base/text.h"

#include <event2/bufferevent.h>
#include <event2/keyvalq_struct.h>
#include <unistd.h>

#define PROFILES "/debug/pprof/"
#define DEFAULT_SECONDS 30

static const struct route {
    const char *name;
    const char *event;
    u64 seconds;
    const char *sample_type;
} routes[] = {
    {"profile", "cpu", DEFAULT_SECONDS, NULL}, {"wall", "wall", DEFAULT_SECONDS, NULL},
    {"calls", "calls", DEFAULT_SECONDS, NULL}, {"heap", "heap", 0, NULL},
    {"allocs", "heap", 0, "alloc_space"},      {"objects", "objects", 0, NULL},
    {"rss", "rss", DEFAULT_SECONDS, NULL},     {"vmem", "vmem", 0, NULL},
    {"tasks", "tasks", DEFAULT_SECONDS, NULL},
};

/* The count of events if there is none. */
static u32 event_named(const struct server *server, const char *name)
{
    u32 event = 0;

    while (event < server->settings->event_count &&
           strcmp(server->settings->event_names[event], name) != 0)
        event++;
    return event;
}

static const struct route *route_of(const char *path)
{
    for (size_t i = 0; text_starts_with(path, PROFILES) && i < COUNT_OF(routes); i++)
        if (strcmp(path + strlen(PROFILES), routes[i].name) == 0)
            return &routes[i];
    return NULL;
}

static bool take_parameter(const struct server *server, struct question *question, const char *key,
                           const char *value)
{
    if (question->is_for_page) {
        question->event = event_named(server, value);
        return strcmp(key, "event") == 0 && question->event < server->settings->event_count;
    }
    if (strcmp(key, "seconds") == 0)
        return units_parse_count(value, &question->seconds) && question->seconds &&
               question->seconds <= MAX_SECONDS;
    /* Go's clients send these. */
    return strcmp(key, "gc") == 0 || (strcmp(key, "debug") == 0 && strcmp(value, "0") == 0);
}

static void ask(struct server *server, struct evhttp_request *request, struct question question)
{
    const char *query = evhttp_uri_get_query(evhttp_request_get_evhttp_uri(request));
    struct evkeyvalq parameters;
    bool is_understood = !evhttp_parse_query_str(query ?: "", &parameters);

    for (const struct evkeyval *one = parameters.tqh_first; one; one = one->next.tqe_next)
        is_understood = is_understood && take_parameter(server, &question, one->key, one->value);
    evhttp_clear_headers(&parameters);
    if (!is_understood && question.is_for_page)
        server_refuse(server, request, HTTP_BADREQUEST,
                      "the page takes only event=NAME, as -e names it; the target is fixed");
    else if (!is_understood)
        server_refuse(server, request, HTTP_BADREQUEST,
                      "a profile takes only seconds=N, from 1 to %d; the target is fixed",
                      MAX_SECONDS);
    else if (!server->settings->is_recorded[question.event])
        server_refuse(server, request, HTTP_NOTFOUND,
                      "%s is not being recorded; start the tracer with -e %s",
                      server->settings->event_names[question.event],
                      server->settings->event_names[question.event]);
    else
        answers_ask(server, request, question);
}

static void list_profiles(struct server *server, struct evhttp_request *request)
{
    struct buffer text = {0};

    for (size_t i = 0; i < COUNT_OF(routes); i++)
        if (server->settings->is_recorded[event_named(server, routes[i].event)])
            buffer_printf(&text, PROFILES "%s\n", routes[i].name);
    server_reply(server, request, "text/plain; charset=utf-8", &text);
}

static void add_counter(struct buffer *text, const char *name, const char *help, double value)
{
    buffer_printf(text, "# HELP tracer_%s %s\n# TYPE tracer_%s counter\ntracer_%s %.15g\n", name,
                  help, name, name, value);
}

static void send_metrics(struct server *server, struct evhttp_request *request)
{
    struct buffer text = {0};

    buffer_add_text(&text, buffer_text(&server->metrics));
    add_counter(&text, "http_refusals_total", "Requests that were refused with a reason.",
                (double)server->refusals);
    add_counter(&text, "http_missed_seconds_total",
                "Time that profiles lack, because the server fell behind.",
                (double)server->missed_ns / NS_PER_SECOND);
    add_counter(&text, "heap_profile_restarts_total",
                "Times that the sums of allocations grew too large, and began again.",
                (double)server->heap_restarts);
    server_reply(server, request, "text/plain; version=0.0.4; charset=utf-8", &text);
}

static void route(struct server *server, struct evhttp_request *request)
{
    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request)) ?: "";
    const struct route *found = route_of(path);
    struct question page = {.is_for_page = true};

    while (!server->settings->is_recorded[page.event])
        page.event++;
    if (strcmp(path, "/") == 0)
        ask(server, request, page);
    else if (strcmp(path, "/metrics") == 0)
        send_metrics(server, request);
    else if (strcmp(path, PROFILES) == 0)
        list_profiles(server, request);
    else if (found)
        ask(server, request,
            (struct question){event_named(server, found->event), found->seconds, found->sample_type,
                              false});
    else
        server_refuse(server, request, HTTP_NOTFOUND,
                      "there is no such page; try /, /metrics or " PROFILES);
}

/* Finding a peer takes a descriptor, and connections may have taken all the others. */
static bool is_admitted(struct server *server, struct evhttp_request *request)
{
    const struct access *access = &server->settings->access;
    const struct evkeyvalq *headers = evhttp_request_get_input_headers(request);
    int connection = bufferevent_getfd(
        evhttp_connection_get_bufferevent(evhttp_request_get_connection(request)));

    if (access_allows_authorization(access, evhttp_find_header(headers, "Authorization")))
        return true;
    close(server->spare_descriptor);

    bool is_allowed = access_allows_peer(access, connection, evhttp_find_header(headers, "Host"));

    server->spare_descriptor = dup(STDIN_FILENO);
    return is_allowed;
}

void routes_handle(struct evhttp_request *request, void *context)
{
    struct server *server = context;
    const struct access *access = &server->settings->access;
    const struct evkeyvalq *headers = evhttp_request_get_input_headers(request);
    struct evkeyvalq *answer = evhttp_request_get_output_headers(request);
    bool is_known = is_admitted(server, request);

    if (!access_allows_host(access, evhttp_find_header(headers, "Host"))) {
        server_refuse(server, request, HTTP_FORBIDDEN,
                      "the Host header does not name loopback; use localhost or 127.0.0.1");
    } else if (!is_known && !*access->token) {
        server_refuse(server, request, HTTP_FORBIDDEN,
                      "only root and the user who started the tracer may connect; start it with "
                      "--allow-user NAME, or with --token-file");
    } else if (!is_known) {
        evhttp_add_header(answer, "WWW-Authenticate", "Bearer");
        server_refuse(server, request, HTTP_UNAUTHORIZED,
                      "the token is missing or wrong; send `Authorization: Bearer TOKEN`");
    } else if (evhttp_request_get_command(request) != EVHTTP_REQ_GET) {
        evhttp_add_header(answer, "Allow", "GET");
        evhttp_add_header(answer, "Connection", "close");
        server_refuse(server, request, HTTP_BADMETHOD, "nothing here can be changed; use GET");
    } else {
        route(server, request);
    }
}
