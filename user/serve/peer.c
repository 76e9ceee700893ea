/* TCP passes no credentials, but the kernel lists each socket with the user who made it. The list
 * in /proc needs no privilege, and unlike sock_diag no module. */
#include "serve/peer.h"

#include "base/buffer.h"
#include "serve/access.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The list can skip a socket while others come and go. */
#define MAX_ATTEMPTS 3

/* After the two addresses: state, queues, timer, retransmits, uid, timeout, inode. */
enum {
    FIELD_USER = 4,
    FIELD_INODE = 6,
};

/* As the list writes it. An IPv6 socket can have an IPv4 address, in the last of four words. */
static bool add_endpoint(struct buffer *text, const union address *address, bool as_v6)
{
    u32 words[4] = {0, 0, htonl(0xffff), address->v4.sin_addr.s_addr};

    if (address->any.sa_family == AF_INET6)
        memcpy(words, &address->v6.sin6_addr, sizeof(words));
    buffer_add_byte(text, ' ');
    for (int i = as_v6 ? 0 : 3; i < 4; i++)
        buffer_printf(text, "%08X", words[i]);
    buffer_printf(text, ":%04X", ntohs(address->v4.sin_port));
    return as_v6 || (!words[0] && !words[1] && words[2] == htonl(0xffff));
}

/* A socket that its owner has closed has no inode, and is listed as root's. */
static bool read_owner(char *fields, uid_t *user)
{
    char *rest, *field = strtok_r(fields, " ", &rest);

    for (int index = 0; field && index < FIELD_INODE; index++, field = strtok_r(NULL, " ", &rest))
        if (index == FIELD_USER)
            *user = (uid_t)strtoul(field, NULL, 10);
    return field && strtoull(field, NULL, 10);
}

static bool search(const union address *peer, const union address *own, bool as_v6, uid_t *user)
{
    SCOPED struct buffer wanted = {0};
    FILE *list = add_endpoint(&wanted, peer, as_v6) && add_endpoint(&wanted, own, as_v6)
                     ? fopen(as_v6 ? "/proc/self/net/tcp6" : "/proc/self/net/tcp", "re")
                     : NULL;
    bool is_found = false;

    for (char line[512]; list && !is_found && fgets(line, sizeof(line), list);) {
        char *match = strstr(line, buffer_text(&wanted));

        is_found = match && read_owner(match + wanted.size, user);
    }
    if (list)
        fclose(list);
    return is_found;
}

bool peer_find_user(int connection, uid_t *user)
{
    union address peer = {0}, own = {0};
    socklen_t peer_size = sizeof(peer), own_size = sizeof(own);

    if (getpeername(connection, &peer.any, &peer_size) ||
        getsockname(connection, &own.any, &own_size))
        return false;
    for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++)
        if (search(&peer, &own, false, user) || search(&peer, &own, true, user))
            return true;
    return false;
}
