#include "output/dump.h"

#include "base/text.h"
#include "base/origin.h"

#define SCHEMA_VERSION 1

struct entry {
    struct profile_sample sample;
    s64 pid, tid;
    const char *name;
};

struct entries {
    ARRAY(struct entry) all;
};

/* Within a process, threads come before tasks. */
static int in_order(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;

    return ORDER(a->pid, b->pid) ?: ORDER(!a->tid, !b->tid) ?: ORDER(a->tid, b->tid) ?: strverscmp(a->name, b->name);
}

/* Tasks with the same stack and labels share a sample, whose value is their number. */
static struct entries list_entries(const struct profile *profile)
{
    struct entries entries = {0};

    profile_for_each_sample (sample, profile) {
        const struct profile_label *tid = profile_find_label(profile, sample.label_set, "tid");

        for (s64 i = 0; i < sample.values[0]; i++)
            array_push(&entries.all,
                       {sample, profile_find_label(profile, sample.label_set, "pid")->number,
                        tid ? tid->number : 0,
                        profile_label_text(profile, &sample, tid ? "thread" : "task")});
    }
    array_sort(&entries.all, in_order);
    return entries;
}

static __attribute__((format(printf, 2, 3))) void add_line(struct buffer *out, const char *format,
                                                           ...)
{
    va_list arguments;

    va_start(arguments, format);
    text_vprintf_printable(out, format, arguments);
    va_end(arguments);
    buffer_add_byte(out, '\n');
}

static void add_heading(const struct profile *profile, const struct entry *entry,
                        struct buffer *out)
{
    const char *state = profile_label_text(profile, &entry->sample, "state");
    const char *parent = profile_label_text(profile, &entry->sample, DUMP_PARENT_LABEL);
    const char *task = profile_label_text(profile, &entry->sample, "task");

    if (entry->tid)
        add_line(out, "thread %ld \"%s\": %s%s%s%s", entry->tid, entry->name,
                 strcmp(state, "gil") ? state : "waits for the GIL",
                 *profile_label_text(profile, &entry->sample, DUMP_LOCK_LABEL) ? ", holds the GIL"
                                                                               : "",
                 *task ? ", in task " : "", task);
    else
        add_line(out, "task \"%s\": %s%s%s%s", entry->name, state, *parent ? ", awaited by \"" : "",
                 parent, *parent ? "\"" : "");
}

void dump_encode_text(const struct profile *profile, struct buffer *out)
{
    SCOPED struct entries entries = list_entries(profile);
    SCOPED struct profile_stack stack = {0};

    array_for_each (entry, &entries.all) {
        if (entry == entries.all.items || entry[-1].pid != entry->pid) {
            buffer_add_text(out, out->size ? "\n" : "");
            add_line(out, "process %ld \"%s\"", entry->pid,
                     profile_label_text(profile, &entry->sample, "process"));
        }
        buffer_add_byte(out, '\n');
        add_heading(profile, entry, out);
        profile_expand(profile, &entry->sample, &stack);
        for (size_t i = stack.lines.count; i--;) {
            struct profile_line line = stack.lines.items[i];
            const struct profile_function *function = profile_function(profile, line.function);
            const char *name = profile_string(profile, function->name);
            const char *place = profile_string(profile, function->file ?: function->binary);

            if (function->file && line.line)
                add_line(out, "    %s  %s:%u", name, place, line.line);
            else
                add_line(out, "    %s%s%s", name, *place ? "  " : "", place);
        }
    }
}

/* What is not known is null. */
static void add_field(struct buffer *out, const char *key, const char *text)
{
    buffer_printf(out, "%s\"%s\": %s", out->data[out->size - 1] == '{' ? "" : ", ", key,
                  *text ? "" : "null");
    if (*text)
        text_add_json(out, text);
}

static void begin_item(struct buffer *out, int depth)
{
    buffer_printf(out, "%s\n%*s{", out->data[out->size - 1] == '[' ? "" : ",", depth, "");
}

static void add_frames(const struct profile *profile, const struct entry *entry, struct buffer *out)
{
    SCOPED struct profile_stack stack = {0};

    profile_expand(profile, &entry->sample, &stack);
    buffer_add_text(out, ", \"frames\": [");
    for (size_t i = stack.lines.count; i--;) {
        struct profile_line line = stack.lines.items[i];
        const struct profile_function *function = profile_function(profile, line.function);

        begin_item(out, 3);
        add_field(out, "function", profile_string(profile, function->name));
        add_field(out, "file", profile_string(profile, function->file));
        if (line.line)
            buffer_printf(out, ", \"line\": %u", line.line);
        else
            add_field(out, "line", "");
        add_field(out, "binary", profile_string(profile, function->binary));
        add_field(out, "kind", function_kind_names[function->kind]);
        buffer_add_byte(out, '}');
    }
    buffer_add_byte(out, ']');
}

static void add_entry(const struct profile *profile, const struct entry *entry, struct buffer *out)
{
    begin_item(out, 2);
    add_field(out, "name", entry->name);
    add_field(out, "state", profile_label_text(profile, &entry->sample, "state"));
    if (entry->tid) {
        buffer_printf(out, ", \"tid\": %ld, \"holds_gil\": %s", entry->tid,
                      *profile_label_text(profile, &entry->sample, DUMP_LOCK_LABEL) ? "true"
                                                                                    : "false");
        add_field(out, "context", profile_label_text(profile, &entry->sample, "context"));
    } else {
        add_field(out, "awaited_by",
                  profile_label_text(profile, &entry->sample, DUMP_PARENT_LABEL));
    }
    add_frames(profile, entry, out);
    buffer_add_byte(out, '}');
}

void dump_encode_json(const struct profile *profile, struct buffer *out)
{
    SCOPED struct entries entries = list_entries(profile);
    const struct entry *entry = entries.all.items;

    buffer_printf(out, "{\"version\": %d, \"processes\": [", SCHEMA_VERSION);
    for (size_t left = entries.all.count; left;) {
        s64 pid = entry->pid;

        begin_item(out, 1);
        add_field(out, "name", profile_label_text(profile, &entry->sample, "process"));
        for (int part = 0; part < ORIGIN_PART_COUNT; part++)
            add_field(out, origin_labels[part],
                      profile_label_text(profile, &entry->sample, origin_labels[part]));
        buffer_printf(out, ", \"pid\": %ld, \"threads\": [", pid);
        for (; left && entry->pid == pid && entry->tid; left--)
            add_entry(profile, entry++, out);
        buffer_add_text(out, "], \"tasks\": [");
        for (; left && entry->pid == pid; left--)
            add_entry(profile, entry++, out);
        buffer_add_text(out, "]}");
    }
    buffer_add_text(out, "]}\n");
}
