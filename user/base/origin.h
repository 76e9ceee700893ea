/* Where a process runs. Each part is a label of its samples and statistics. */
#pragma once

enum origin_part {
    ORIGIN_CONTAINER,
    ORIGIN_POD,
    ORIGIN_NAMESPACE,
    ORIGIN_UNIT,
    ORIGIN_PART_COUNT,
};

extern const char *const origin_labels[ORIGIN_PART_COUNT];

struct origin {
    char *of[ORIGIN_PART_COUNT]; /* null where it is not known */
};

/* Copies the parts that `origin` lacks. */
void origin_fill(struct origin *origin, const struct origin *from);
void origin_free(struct origin *origin);
