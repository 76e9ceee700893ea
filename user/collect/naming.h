/* Turns stored frames into a profile's locations. */
#pragma once

#include "collect/stacks.h"
#include "profile/profile.h"

/* Names the frames that `is_used` is set for. `program` becomes the profile's first mapping; it may
 * be null. */
struct naming *naming_new(const struct stacks *stacks, const bool *is_used,
                          const struct file *program, struct profile *profile);
void naming_free(struct naming *naming);

/* Sets the sample's locations, which are valid until the next call. Where there are script
 * frames, the interpreter's dispatch frames are left out. */
void naming_name_stack(struct naming *naming, const u32 *frames, size_t count,
                       struct profile_sample *sample);
