/* What Pony's walker and hooks share. */
#pragma once

#include "walk/script.h"
#include "runtime/pony.h"

SHARED_INLINE u64 this_scheduler(const struct pony_layout *layout, u64 thread_pointer)
{
    return read_target_word(thread_pointer + layout->scheduler_variable);
}

/* The key of the actor's label, or 0 if it has been freed. */
u64 pony_type_of(const struct thread_key *thread, const struct pony_layout *layout, u64 actor,
                 u64 bias);
