/* Parts of a profile as people read them. The caller frees each `char *`. */
#pragma once

#include "base/units.h"
#include "profile/profile.h"

/* Such as "samples/count, cpu/nanoseconds". */
char *profile_list_sample_types(const struct profile *profile);

/* Such as "[thread: worker]". */
char *profile_group_name(const struct profile *profile, u32 label_set, const char *key);

/* From the root on, such as "main > run > parse (app.py:12)". */
char *profile_describe_stack(const struct profile *profile, const struct profile_sample *sample);

/* A value with its unit, as people read it. */
struct short_text profile_describe_value(const struct profile *profile, u32 sample_type, u64 value);

/* Its name and where it is. */
char *profile_describe_function(const struct profile *profile, u32 function);

/* Such as "parse", or with its line "parse (app.py:12)". */
char *profile_frame_name(const struct profile *profile, struct profile_line line, bool has_line);

/* Such as "app.py:12  in parse". */
char *profile_describe_line(const struct profile *profile, struct profile_line line);

/* As a plain number, with its fraction if it has one. */
struct short_text profile_write_count(const struct profile *profile, u32 sample_type, u64 value);
