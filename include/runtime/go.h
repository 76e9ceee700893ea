/* What the two halves of Go's runtime share. Go's frames are native ones, so its walker only tells
 * which goroutine a thread runs. */
#pragma once

#include "unwind.h"

/* Up to Go 1.23 a goroutine's labels are a map from string to string; later, a slice of pairs. */
#define GO_STRING_SIZE 16ULL
#define GO_MAP_BUCKET_BITS 9
#define GO_MAP_BUCKETS 16
#define GO_BUCKET_SLOTS 8
#define GO_BUCKET_KEYS 8
#define GO_BUCKET_VALUES (GO_BUCKET_KEYS + GO_BUCKET_SLOTS * GO_STRING_SIZE)
#define GO_BUCKET_OVERFLOW (GO_BUCKET_VALUES + GO_BUCKET_SLOTS * GO_STRING_SIZE)
#define GO_BUCKET_SIZE (GO_BUCKET_OVERFLOW + 8)
#define GO_SLOT_IN_USE 5 /* the least such byte of its hash */

#define GO_SMALLEST_STACK 2048
#define GO_LARGEST_STACK (1 << 30)

struct go_config {
    s32 thread_local;   /* where the current `g` is, from the thread pointer */
    u16 user_goroutine; /* in an `m` */
    u16 id;             /* these two are in a `g` */
    u16 labels;
    u16 labels_are_a_map;
};

#define GO_LABELS_ADDRESS 16
#define GO_MAX_TEXT 255

/* As the walker sends them. */
struct go_labels {
    u16 size;
    u16 is_cut;
    u8 texts[508]; /* keys and values in turn, each after a byte with its length */
};

enum go_hook {
    GO_HOOK_SPAN_DONE,
    GO_HOOK_LARGE_OBJECT,
};

/* Offsets in an `mspan`. */
struct go_span_layout {
    u8 slot_count;
    u8 marks;
    u8 object_size;
};
