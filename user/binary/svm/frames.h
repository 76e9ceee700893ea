/* Decodes the list of frames that an entry of a Native Image has. */
#pragma once

#include "binary/svm/names.h"

struct svm_frame {
    u32 class, name; /* indexes */
    u32 line;        /* 0 if it is not known */
};

/* From the innermost out. Of a longer list, the outermost are kept. Returns 0 if it is damaged. */
size_t svm_frames_read(const struct svm_names *names, u32 offset,
                       struct svm_frame frames[MAX_INLINE_DEPTH]);

/* The bytes that an index into this array takes in the table of methods. */
u8 svm_index_size(const struct svm_names *names, u64 array);
