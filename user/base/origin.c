#include "base/origin.h"

#include "base/alloc.h"

const char *const origin_labels[] = {"container", "pod", "namespace", "unit"};

void origin_fill(struct origin *origin, const struct origin *from)
{
    for (int part = 0; part < ORIGIN_PART_COUNT; part++)
        if (!origin->of[part] && from->of[part])
            origin->of[part] = alloc_text(from->of[part]);
}

void origin_free(struct origin *origin)
{
    for (int part = 0; part < ORIGIN_PART_COUNT; part++)
        free(origin->of[part]);
    *origin = (struct origin){0};
}
