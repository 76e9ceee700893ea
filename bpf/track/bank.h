/* The tracer cannot remove a tally or a call path that a program may be adding to. So each has two
 * keys, which differ in their lowest bit, and the tracer says which bank is in use. */
#pragma once

#include "track/base.h"

extern volatile u64 active_bank;

SHARED_INLINE u64 in_active_bank(u64 key)
{
    return key ^ active_bank;
}
