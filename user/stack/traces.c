#include "stack/traces.h"

#include "base/buffer.h"

void traces_free(struct traces *traces)
{
    table_free(&traces->all);
    table_free(&traces->label_lists);
    table_free(&traces->by_key);
}

static const char *list_text(const struct traces *traces, u32 labels, size_t *size)
{
    *size = 0;
    return labels == NO_LABELS ? "" : table_key(&traces->label_lists, labels, size);
}

static struct buffer longer_list(const struct traces *traces, u32 labels, struct label label)
{
    struct buffer list = {0};
    size_t size;
    const char *earlier = list_text(traces, labels, &size);

    buffer_add(&list, earlier, size);
    buffer_add(&list, label.key, strlen(label.key) + 1);
    buffer_add(&list, label.value, strlen(label.value) + 1);
    return list;
}

u32 traces_add_label(struct traces *traces, u32 labels, struct label label)
{
    if (!*label.value)
        return labels;

    SCOPED struct buffer list = longer_list(traces, labels, label);

    return table_intern(&traces->label_lists, list.data, list.size, NULL);
}

u32 traces_add_task(struct traces *traces, u32 labels, const char *name)
{
    if (table_size(&traces->label_lists) < MAX_LISTS_WITH_TASKS)
        return traces_add_label(traces, labels, (struct label){"task", name});

    SCOPED struct buffer list = longer_list(traces, labels, (struct label){"task", name});
    u32 known = table_find(&traces->label_lists, list.data, list.size);

    return known == TABLE_NONE
               ? traces_add_label(traces, labels, (struct label){"task", "[other tasks]"})
               : known;
}

u32 traces_with_label(struct traces *traces, u32 id, struct label label)
{
    struct trace trace = traces_get(traces, id);

    trace.labels = traces_add_label(traces, trace.labels, label);
    return traces_add(traces, trace);
}

/* The zero byte that a table puts after each entry reads as an empty key. */
bool traces_next_label(const struct traces *traces, u32 labels, struct label *label)
{
    size_t size;

    label->key = label->value ? strchr(label->value, '\0') + 1 : list_text(traces, labels, &size);
    label->value = *label->key ? strchr(label->key, '\0') + 1 : NULL;
    return label->value;
}

const char *traces_label(const struct traces *traces, u32 id, const char *key)
{
    for (struct label label = {0};
         traces_next_label(traces, traces_get(traces, id).labels, &label);)
        if (strcmp(label.key, key) == 0)
            return label.value;
    return "";
}
