/* The live view in a terminal. */
#pragma once

#include "profile/profile.h"
#include "profile/statistics.h"

bool top_has_terminal(void);

/* Takes over the terminal, and holds messages back until top_close(). Null if it is of an unknown
 * kind. */
struct top *top_open(void);
void top_close(struct top *top);

/* Both must stay valid: a key may have them read again. */
void top_show(struct top *top, const struct statistics *statistics, const struct profile *profile);

/* Takes the keys that were pressed, and a new size. Returns false if the user has quit. */
bool top_handle_input(struct top *top);

/* While it is, nothing new should be shown, and the profile should stay as it is. */
bool top_is_paused(const struct top *top);
