#include "profile/measures.h"

#include "base/array.h"

struct measure *measures_find(const struct measures *measures, enum measure_kind kind,
                              const char *name)
{
    array_for_each (measure, measures)
        if (measure->kind == kind && (measure->name == name || strcmp(measure->name, name) == 0))
            return measure;
    return NULL;
}

struct measure *measures_get(struct measures *measures, enum measure_kind kind, const char *name)
{
    struct measure *found = measures_find(measures, kind, name);

    if (found)
        return found;
    measures->items = alloc_resize(measures->items, (measures->count + 1) * sizeof(*found));
    measures->items[measures->count] = (struct measure){.name = name, .kind = kind};
    return &measures->items[measures->count++];
}

void measures_add(struct measures *sum, const struct measures *more, bool with_gauges)
{
    array_for_each (measure, more)
        if (with_gauges || measure->kind != MEASURE_GAUGE)
            measures_get(sum, measure->kind, measure->name)->value += measure_value(measure);
}

void measures_free(struct measures *measures)
{
    array_free(measures);
}
