/* The objects that a Native Image starts with, as its file holds them. Its VM is called SVM.
 * An object is its offset from the heap's base, and 0 is null. What is out of bounds reads as 0. */
#pragma once

#include "base/buffer.h"
#include "binary/elf_file.h"

#define SVM_HEAP_SECTION ".svm_heap"

struct svm_heap {
    struct elf_span objects;
    u64 first; /* the object that the section starts with */
    u8 reference_size;
    u8 array_items;
    u8 string_bytes, class_name; /* fields */
};

/* Works out the layout from the one string with this text, and returns that string, or 0. */
u64 svm_heap_read(struct svm_heap *heap, const struct elf_file *file, const char *text);

/* The first place from `from` on that refers to the object, or 0. */
u64 svm_next_referrer(const struct svm_heap *heap, u64 object, u64 from);

u64 svm_number(const struct svm_heap *heap, u64 place, size_t size);
u64 svm_reference(const struct svm_heap *heap, u64 place);
u32 svm_length(const struct svm_heap *heap, u64 array);
u64 svm_item(const struct svm_heap *heap, u64 array, u64 index);
struct reader svm_bytes(const struct svm_heap *heap, u64 array);

/* These append, and return false if there is nothing to append. */
bool svm_add_string(const struct svm_heap *heap, u64 string, struct buffer *to);
bool svm_add_class_name(const struct svm_heap *heap, u64 class, struct buffer *to);

/* Whether the name of the object's class ends like this. */
bool svm_is_a(const struct svm_heap *heap, u64 object, const char *ending);
