/* Which local user is at the other end of a TCP connection. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* False if the other end is on another machine, or has been closed. */
bool peer_find_user(int connection, uid_t *user);
