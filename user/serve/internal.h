/* Shared by the files that implement server.h. */
#pragma once

#include "base/buffer.h"
#include "serve/channel.h"
#include "serve/server.h"
#include "serve/sums.h"

#include <event2/http.h>

#define MAX_SECONDS 300
#define IDLE_SECONDS 10

enum status_code {
    HTTP_UNAUTHORIZED = 401,
    HTTP_FORBIDDEN = 403,
};

/* What a request for a profile or the page asks for. */
struct question {
    u32 event;
    u64 seconds; /* 0 for what there is now */
    const char *sample_type;
    bool is_for_page;
};

/* One that waits for slices. */
struct waiting_request {
    struct evhttp_request *request;
    struct question question;
    u64 asked_ns;
    u64 start_ns; /* of its first slice; 0 until that begins */
    struct combination sum;
};

struct server {
    const struct server_settings *settings;
    struct event_base *base;
    struct bufferevent *channel;
    struct event *slice_timer;
    ARRAY(struct waiting_request) waiting;
    struct recent *recent;   /* for each event */
    struct combination heap; /* since the attach, or since it was last too large */
    struct buffer metrics;
    struct buffer title;
    u64 slice_end_ns;
    u64 heap_restarts;
    u64 missed_ns;
    u64 refusals;
    size_t unsent_bytes;
    int spare_descriptor;
    bool is_ending;
};

/* http.c. Returns an exit status, once the channel has closed. */
int server_run(const struct server_settings *settings, int listener, int channel);

/* Takes what `body` holds. */
void server_reply(struct server *server, struct evhttp_request *request, const char *content_type,
                  struct buffer *body);
void server_refuse(struct server *server, struct evhttp_request *request, int status,
                   const char *format, ...) __attribute__((format(printf, 4, 5)));

/* routes.c */
void routes_handle(struct evhttp_request *request, void *server);

/* answers.c */
void answers_ask(struct server *server, struct evhttp_request *request, struct question question);
void answers_take(struct server *server, const struct message *message, const void *body);
void answers_want_slice(const struct server *server);

/* For when no more slices will come. */
void answers_finish(struct server *server);
