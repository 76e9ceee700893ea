/* Names the offsets of one file: by DWARF, by symbol, or else by where the function starts. */
#pragma once

#include "model/files.h"
#include "profile/profile.h"

struct name_facts {
    bool has_name;
    bool is_hidden;
    bool is_wrapper; /* Cython's, which may call a function of the same Python name */
};

/* Adds the file to the profile, and returns that mapping. */
u32 native_names_add_mapping(struct profile *profile, const struct file *file);

/* Returns a location of the profile. The file's names must be open. `flags` are the frame's. */
u32 native_names_locate(struct profile *profile, u32 mapping, struct file *file, u32 offset,
                        u16 flags, struct name_facts *facts);

/* Returns a function of the profile. `symbol` is as the kernel prints it. */
u32 native_names_kernel_function(struct profile *profile, const char *symbol);

/* The location for names that have been looked up. */
u32 native_names_add(struct profile *profile, u32 mapping, u64 address,
                     const struct code_names *found);
