/* Keeps the frames of the uprobe programs on the kernel stack of the thread that hit the probe.
 *
 * From Linux 6.13, each frame of 64 bytes or more is otherwise moved to one "private stack" for
 * each CPU. A uprobe program can sleep or be preempted, and the next thread to hit a probe on that
 * CPU then overwrites those frames, pointers included. That can panic the kernel. */
#pragma once

#include "track/base.h"

/* The verifier gives no private stack to a program that holds a tail call, even a dead one. This
 * one has no map to call through, as sleepable programs may not have such a map. */
SHARED_INLINE void decline_private_stack(void *context)
{
    if (settings.is_never_set)
        bpf_tail_call(context, NULL, 0);
}

/* Whether a large frame of the calling program lies on the current thread's kernel stack. */
int frames_are_on_own_stack(void);
