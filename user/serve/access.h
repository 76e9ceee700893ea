/* Where the server listens, and whom it answers. */
#pragma once

#include "base/array.h"
#include "types.h"

#include <netinet/in.h>

#define MIN_TOKEN_SIZE 16
#define MAX_TOKEN_SIZE 1024

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

struct access {
    union address address;
    char token[MAX_TOKEN_SIZE + 1]; /* empty if there is none */
    ARRAY(uid_t) allowed_users;     /* local ones, who need no token */
    uid_t own_user;                 /* these two need none either, unless there is one */
    uid_t invoker;
};

/* ADDR:PORT, where ADDR is localhost, an IPv4 address or an IPv6 address in brackets. */
bool address_parse(const char *text, union address *address);
bool address_is_loopback(const union address *address);

/* The caller frees it. */
char *address_describe(const union address *address);

/* These log a failure. The last returns a socket or -1, and fills in the users and a port of 0. */
bool access_allow_user(struct access *access, const char *name);
bool access_read_token(struct access *access, const char *path);
int access_listen(struct access *access);

/* These take the value of a header, or null. */
bool access_allows_host(const struct access *access, const char *host);
bool access_allows_authorization(const struct access *access, const char *authorization);

/* For a request without the token, on the socket `connection`. */
bool access_allows_peer(const struct access *access, int connection, const char *host);
