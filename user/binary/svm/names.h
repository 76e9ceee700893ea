/* The methods, lines and inlined calls at an address in a Native Image. */
#pragma once

#include "base/table.h"
#include "binary/source_map.h"
#include "binary/svm/code.h"

/* By the release that brought each. A file tells its release only by its shape. */
enum svm_format {
    SVM_FORMAT_UNKNOWN,
    SVM_FORMAT_22_3,
    SVM_FORMAT_23_0, /* a frame also has its method's number */
    SVM_FORMAT_23_1, /* and its bytecode's */
    SVM_FORMAT_24_1, /* the method's number leads to its class and name */
};

/* A zeroed one knows no address. */
struct svm_names {
    struct svm_code code;
    enum svm_format format;
    u64 classes, method_names; /* arrays */
    struct reader methods;
    u8 method_size;
    u8 class_details, source_file; /* a class's field, or 0; and one in what that refers to */
    struct table texts;
};

/* Returns false if the file is no Native Image, or if its names have an unknown format. */
bool svm_names_read(struct svm_names *names, const struct elf_file *file);
void svm_names_free(struct svm_names *names);

/* As source_map_find(). Inlined calls and lines are known only for the last byte of a call. What
 * the program's own traces leave out is left out, unless that is all: then `is_hidden` is set. */
size_t svm_names_find(struct svm_names *names, u64 address,
                      struct source_place places[MAX_INLINE_DEPTH], bool *is_hidden);
