/* Names the offsets of one file: by DWARF, by symbol, or else by where the function starts. */
#pragma once

#include "binary/source_map.h"
#include "collect/files.h"
#include "profile/profile.h"

/* Adds the file to the profile as a mapping. */
struct native_names *native_names_open(const struct file *file, struct profile *profile);

/* Goes on with another profile. False if the file has been overwritten since it was opened. */
bool native_names_reuse(struct native_names *names, struct profile *profile);
void native_names_close(struct native_names *names);

/* Returns a location of the profile. `flags` are the frame's. */
u32 native_names_locate(struct native_names *names, u32 offset, u16 flags, bool *has_name);

/* Returns a function of the profile. `symbol` is as the kernel prints it. */
u32 native_names_kernel_function(struct profile *profile, const char *symbol);
