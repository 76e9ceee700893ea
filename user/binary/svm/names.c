#include "binary/svm/names.h"

#include "base/text.h"
#include "binary/svm/frames.h"

#define CHECKED_STRETCHES 64
#define CHECKED_ENTRIES 64 /* in each */
#define MIN_ENTRY_STUBS 4
#define CHECKED_CLASSES 32
#define LAST_CLASS_FIELD 200
#define LAST_DETAILS_FIELD 64

enum name_table {
    TABLE_CLASSES,
    TABLE_METHOD_NAMES,
    TABLE_SIGNATURES, /* these two from 24.1 */
    TABLE_METHODS,
};

static bool add_class_name(const struct svm_names *names, u32 class, struct buffer *to)
{
    return svm_add_class_name(&names->code.heap, svm_item(&names->code.heap, names->classes, class),
                              to);
}

/* Every list of frames in a method must end in that method. */
static bool lists_agree(const struct svm_names *names, u32 offset)
{
    struct svm_entry entry = svm_entries_from(&names->code, offset);
    struct svm_frame frames[MAX_INLINE_DEPTH], method = {0};
    bool knows_method = false;

    for (int i = 0; i < CHECKED_ENTRIES && svm_next_entry(&names->code, &entry); i++) {
        knows_method &= !entry.starts_method;
        if (!entry.has_frames)
            continue;

        size_t count = svm_frames_read(names, entry.frames, frames);

        if (!count || (knows_method && (frames[count - 1].class != method.class ||
                                        frames[count - 1].name != method.name)))
            return false;
        method = frames[count - 1];
        knows_method = true;
    }
    return true;
}

/* Lists can agree and still lead to the wrong names. C enters through one class of the VM's own. */
static bool names_entry_stubs(const struct svm_names *names)
{
    struct svm_entry entry = svm_entries_from(&names->code, 0);
    struct svm_frame frames[MAX_INLINE_DEPTH];
    SCOPED struct buffer class = {0};
    u32 stubs = 0;

    for (bool is_counted = false;
         stubs < MIN_ENTRY_STUBS && svm_next_entry(&names->code, &entry);) {
        is_counted &= !entry.starts_method;
        if (!entry.is_called_from_c || !entry.has_frames || is_counted)
            continue;

        size_t count = svm_frames_read(names, entry.frames, frames);

        is_counted = true;
        class.size = 0;
        stubs += count && add_class_name(names, frames[count - 1].class, &class) &&
                 text_ends_with(buffer_text(&class), ".IsolateEnterStub");
    }
    return stubs == MIN_ENTRY_STUBS;
}

static bool has_format(struct svm_names *names, enum svm_format format, u8 method_size)
{
    names->format = format;
    names->method_size = method_size;
    for (u32 i = 0; i < CHECKED_STRETCHES; i++)
        if (!lists_agree(names, names->code.size / CHECKED_STRETCHES * i))
            return false;
    return names_entry_stubs(names);
}

static bool find_format(struct svm_names *names)
{
    const struct svm_heap *heap = &names->code.heap;
    u64 tables[TABLE_METHODS + 1];

    for (u64 i = 0; i < COUNT_OF(tables); i++)
        tables[i] = svm_reference(heap, names->code.name_tables + i * heap->reference_size);
    names->classes = tables[TABLE_CLASSES];
    names->method_names = tables[TABLE_METHOD_NAMES];
    if (!svm_is_a(heap, names->classes, ".Class;") ||
        !svm_is_a(heap, names->method_names, ".String;"))
        return false;
    if (!svm_is_a(heap, tables[TABLE_SIGNATURES], ".String;"))
        return has_format(names, SVM_FORMAT_23_1, 0) || has_format(names, SVM_FORMAT_23_0, 0) ||
               has_format(names, SVM_FORMAT_22_3, 0);

    u8 size = svm_index_size(names, names->classes) + svm_index_size(names, names->method_names);

    /* For the flight recorder, a method also has its signature and its modifiers. */
    names->methods = svm_bytes(heap, tables[TABLE_METHODS]);
    return has_format(names, SVM_FORMAT_24_1, size) ||
           has_format(names, SVM_FORMAT_24_1,
                      size + svm_index_size(names, tables[TABLE_SIGNATURES]) + sizeof(u16));
}

static bool add_source_file(const struct svm_names *names, u64 class, struct buffer *to)
{
    const struct svm_heap *heap = &names->code.heap;
    u64 holder = names->class_details ? svm_reference(heap, class + names->class_details) : class;

    return holder && names->source_file &&
           svm_add_string(heap, svm_reference(heap, holder + names->source_file), to);
}

/* The field is the one in which some class has its own name, with an extension. */
static bool find_source_file(struct svm_names *names, u64 class)
{
    SCOPED struct buffer name = {0}, file = {0};
    u8 step = names->code.heap.reference_size;

    svm_add_class_name(&names->code.heap, class, &name);
    buffer_add_byte(&name, '.');

    const char *dot = memrchr(buffer_text(&name), '.', name.size - 1);

    for (names->class_details = 0; dot && names->class_details <= LAST_CLASS_FIELD;
         names->class_details += step) {
        u8 last = names->class_details ? LAST_DETAILS_FIELD : LAST_CLASS_FIELD;

        for (names->source_file = step; names->source_file <= last; names->source_file += step) {
            file.size = 0;
            if (add_source_file(names, class, &file) &&
                text_starts_with(buffer_text(&file), dot + 1))
                return true;
        }
    }
    names->class_details = names->source_file = 0;
    return false;
}

bool svm_names_read(struct svm_names *names, const struct elf_file *file)
{
    const struct svm_heap *heap = &names->code.heap;

    *names = (struct svm_names){0};
    if (!svm_code_read(&names->code, file) || !find_format(names)) {
        *names = (struct svm_names){0};
        return false;
    }
    for (u64 i = 0, step = svm_length(heap, names->classes) / CHECKED_CLASSES;
         i < CHECKED_CLASSES && !find_source_file(names, svm_item(heap, names->classes, i * step));)
        i++;
    return true;
}

void svm_names_free(struct svm_names *names)
{
    table_free(&names->texts);
}

static const char *keep(struct svm_names *names, const struct buffer *text)
{
    return text->size ? table_key(&names->texts,
                                  table_intern(&names->texts, text->data, text->size, NULL), NULL)
                      : NULL;
}

/* A lambda's class, the glue of method handles, and what the VM makes to allocate and construct. */
static bool is_glue(const char *method)
{
    return strstr(method, "$$Lambda") || strstr(method, ".invoke.LambdaForm$") ||
           strstr(method, ".FactoryMethodHolder.") || strstr(method, ".FactoryThrowMethodHolder.");
}

static struct source_place place_of(struct svm_names *names, const struct svm_frame *frame)
{
    const struct svm_heap *heap = &names->code.heap;
    SCOPED struct buffer name = {0}, file = {0};

    if (!add_class_name(names, frame->class, &name))
        return (struct source_place){0};
    buffer_add_byte(&name, '.');
    svm_add_string(heap, svm_item(heap, names->method_names, frame->name), &name);
    add_source_file(names, svm_item(heap, names->classes, frame->class), &file);
    return (struct source_place){keep(names, &name), keep(names, &file), frame->line, 0};
}

/* The entry after the call that ends at the offset, or else any of its method's that has frames. */
static bool find_entry(const struct svm_code *code, u32 offset, struct svm_entry *entry)
{
    for (*entry = svm_entries_from(code, offset + 1);
         svm_next_entry(code, entry) && entry->offset <= offset + 1;)
        if (entry->offset == offset + 1 && entry->follows_call)
            return true;
    if (!svm_find_method(code, offset, entry))
        return false;
    while (!entry->has_frames)
        if (!svm_next_entry(code, entry) || entry->starts_method)
            return false;
    entry->follows_call = false;
    return true;
}

size_t svm_names_find(struct svm_names *names, u64 address,
                      struct source_place places[MAX_INLINE_DEPTH], bool *is_hidden)
{
    struct svm_frame frames[MAX_INLINE_DEPTH];
    struct svm_entry entry;
    u64 offset = address - names->code.address;
    size_t count = offset < names->code.size && find_entry(&names->code, offset, &entry)
                       ? svm_frames_read(names, entry.frames, frames)
                       : 0;
    size_t kept = 0;

    if (count && !entry.follows_call) {
        frames[0] = (struct svm_frame){frames[count - 1].class, frames[count - 1].name, 0};
        count = 1;
    }
    for (size_t i = 0; i < count; i++) {
        places[kept] = place_of(names, &frames[i]);
        kept += places[kept].function && !is_glue(places[kept].function);
    }
    *is_hidden = count && !kept && places[0].function;
    return kept + *is_hidden;
}
