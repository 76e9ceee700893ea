/* The summary's last word: what grew, and which event would say more. */
#pragma once

#include "run/recording.h"

/* Of the processes that are there now, in bytes. */
u64 growth_resident_now(const struct recording *recording);

void growth_print(const struct recording *recording);
