#include "serve/access.h"

#include "base/alloc.h"
#include "base/invoker.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "serve/peer.h"

#include <arpa/inet.h>
#include <errno.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define BEARER "Bearer "

/* No name is looked up: what it stands for could change. */
static bool parse_host(const char *text, size_t length, union address *address)
{
    char host[INET6_ADDRSTRLEN];
    bool is_v6 = length > 2 && text[0] == '[' && text[length - 1] == ']';

    if (length >= sizeof(host))
        return false;
    snprintf(host, sizeof(host), "%.*s", (int)length - 2 * is_v6, text + is_v6);
    *address = (union address){.v6.sin6_family = is_v6 ? AF_INET6 : AF_INET};
    if (is_v6)
        return inet_pton(AF_INET6, host, &address->v6.sin6_addr) == 1;
    return inet_pton(AF_INET, strcasecmp(host, "localhost") ? host : "127.0.0.1",
                     &address->v4.sin_addr) == 1;
}

bool address_parse(const char *text, union address *address)
{
    const char *colon = strrchr(text, ':');
    u64 port;

    if (!colon || !units_parse_count(colon + 1, &port) || port > UINT16_MAX ||
        !parse_host(text, colon - text, address))
        return false;
    address->v4.sin_port = htons(port); /* both kinds have it there */
    return true;
}

bool address_is_loopback(const union address *address)
{
    if (address->any.sa_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
    return ntohl(address->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

char *address_describe(const union address *address)
{
    bool is_v6 = address->any.sa_family == AF_INET6;
    char host[INET6_ADDRSTRLEN] = "";

    inet_ntop(address->any.sa_family,
              is_v6 ? (const void *)&address->v6.sin6_addr : &address->v4.sin_addr, host,
              sizeof(host));
    return alloc_printf(is_v6 ? "[%s]:%u" : "%s:%u", host, ntohs(address->v4.sin_port));
}

bool access_read_token(struct access *access, const char *path)
{
    char text[2 * MAX_TOKEN_SIZE] = "";
    FILE *file = fopen(path, "re");
    size_t size = file ? fread(text, 1, sizeof(text) - 1, file) : 0;
    int error = !file || ferror(file) ? errno : 0;

    if (file)
        fclose(file);
    if (error) {
        log_error("cannot read the token from %s: %s; give --token-file a file that holds it", path,
                  strerror(error));
        return false;
    }

    bool is_text = size == strlen(text) && size < sizeof(text) - 1;
    const char *token = text_trim(text);

    for (const char *letter = token; *letter; letter++)
        is_text &= *letter > ' ' && *letter <= '~';
    if (!is_text || strlen(token) < MIN_TOKEN_SIZE || strlen(token) > MAX_TOKEN_SIZE) {
        log_error("%s does not hold a token, which is one word of %d to %d ASCII characters; make "
                  "one with `head -c 24 /dev/urandom | base64`",
                  path, MIN_TOKEN_SIZE, MAX_TOKEN_SIZE);
        return false;
    }
    memcpy(access->token, token, strlen(token) + 1);
    return true;
}

bool access_allow_user(struct access *access, const char *name)
{
    const struct passwd *user = getpwnam(name);
    u64 number = user ? user->pw_uid : 0;

    if (!user && (!units_parse_count(name, &number) || number >= (uid_t)-1)) {
        log_error("there is no user '%s'; give --allow-user a name that `id` knows, or a number",
                  name);
        return false;
    }
    array_push(&access->allowed_users, (uid_t)number);
    return true;
}

int access_listen(struct access *access)
{
    union address *address = &access->address;
    socklen_t size = sizeof(*address);
    int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    access->own_user = geteuid();
    access->invoker = invoker_or_self();
    if (fd >= 0 && !setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) &&
        !bind(fd, &address->any, size) && !listen(fd, SOMAXCONN) &&
        !getsockname(fd, &address->any, &size))
        return fd;

    int error = errno;
    SCOPED char *text = address_describe(address);

    log_error("cannot listen on %s: %s; give --listen another %s", text, strerror(error),
              error == EADDRINUSE || error == EACCES ? "port" : "address, one of this machine's");
    if (fd >= 0)
        close(fd);
    return -1;
}

/* A web page can point a name of its own at loopback, and its browser then sends that name. The
 * port may be a tunnel's. */
static bool names_loopback(const char *host)
{
    union address named;

    return host && (address_parse(host, &named) || parse_host(host, strlen(host), &named)) &&
           address_is_loopback(&named);
}

bool access_allows_host(const struct access *access, const char *host)
{
    return !address_is_loopback(&access->address) || names_loopback(host);
}

bool access_allows_peer(const struct access *access, int connection, const char *host)
{
    uid_t user;

    if ((*access->token && !access->allowed_users.count) || !names_loopback(host) ||
        !peer_find_user(connection, &user))
        return false;
    array_for_each (allowed, &access->allowed_users)
        if (*allowed == user)
            return true;
    return !*access->token && (!user || user == access->own_user || user == access->invoker);
}

/* The time that it takes does not tell how much of a guess was right. */
bool access_allows_authorization(const struct access *access, const char *authorization)
{
    char given[sizeof(access->token)] = "";
    volatile u8 difference = 0;

    if (!*access->token || !authorization ||
        strncasecmp(authorization, BEARER, strlen(BEARER)) != 0 ||
        strlen(authorization) > strlen(BEARER) + MAX_TOKEN_SIZE)
        return false;
    memcpy(given, authorization + strlen(BEARER), strlen(authorization) - strlen(BEARER) + 1);
    for (size_t i = 0; i < sizeof(given); i++)
        difference |= given[i] ^ access->token[i];
    return !difference;
}
