/* The size of this kernel's pages. */
#pragma once

#include "types.h"

#include <unistd.h>

static inline u64 page_size(void)
{
    return getpagesize();
}
