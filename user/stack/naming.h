/* Turns stored frames into a profile's locations. */
#pragma once

#include "stack/stacks.h"
#include "profile/profile.h"

/* `program` becomes the profile's first mapping; it may be null. To name frames more than once,
 * keep the files open. */
struct naming *naming_new(const struct stacks *stacks, const struct file *program,
                          struct profile *profile, bool keeps_files_open);
void naming_free(struct naming *naming);

/* Naming is slow, so frames are first asked for, and then named together. */
void naming_want(struct naming *naming, u32 stack);
void naming_name_wanted(struct naming *naming);

/* Sets the sample's locations, which are valid until the next call. Where there are script
 * frames, the interpreter's dispatch frames are left out. */
void naming_name_stack(struct naming *naming, u32 stack, struct profile_sample *sample);
