/* What each engine calls a container, from the engine's own files. They are opened through one of
 * its processes, which sees them wherever the tracer runs. */
#pragma once

#include "base/origin.h"
#include "types.h"

#include <sys/types.h>

#define CONTAINER_ID_LENGTH 64
#define SHORT_ID_LENGTH 12

/* `pid` is one of its processes whose parent is outside. The container always gets a name, if only
 * the start of its id. */
struct origin container_names(const char *id, pid_t pid);

/* Podman and CRI-O run each container under conmon. If that is `parent`, this returns the id, which
 * the caller frees, and else null. */
char *container_id_from_monitor(pid_t parent);

bool process_is_containerd_shim(pid_t pid);
