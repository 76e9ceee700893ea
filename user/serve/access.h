/* Where the server listens, and whom it answers. */
#pragma once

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
    char token[MAX_TOKEN_SIZE + 1]; /* empty if none is needed */
};

/* ADDR:PORT, where ADDR is localhost, an IPv4 address or an IPv6 address in brackets. */
bool address_parse(const char *text, union address *address);
bool address_is_loopback(const union address *address);

/* The caller frees it. */
char *address_describe(const union address *address);

/* These log a failure. The second returns a socket or -1, and fills in a port of 0. */
bool access_read_token(struct access *access, const char *path);
int access_listen(struct access *access);

/* These take the value of a header, or null. */
bool access_allows_host(const struct access *access, const char *host);
bool access_allows_authorization(const struct access *access, const char *authorization);
