/* In a virtual machine, the CPU clock also runs while the hypervisor has taken the CPU away. */
#pragma once

#include "types.h"

/* For the whole machine, since it started. */
struct steal {
    u64 stolen_ns;
    u64 busy_ns; /* with the stolen time */
};

struct steal steal_now(void);
