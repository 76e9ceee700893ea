/* Names the offsets of one file: by DWARF, by symbol, or else by where the function starts. */
#pragma once

#include "model/files.h"
#include "profile/profile.h"

/* Adds the file to the profile, and returns that mapping. */
u32 native_names_add_mapping(struct profile *profile, const struct file *file);

/* Returns a location of the profile. The file's names must be open. `flags` are the frame's. */
u32 native_names_locate(struct profile *profile, u32 mapping, struct file *file, u32 offset,
                        u16 flags, bool *has_name);

/* Returns a function of the profile. `symbol` is as the kernel prints it. */
u32 native_names_kernel_function(struct profile *profile, const char *symbol);
