/* Reads a JVM's classes, with their fields and methods. */
#include "runtime/jvm/jvm.h"

#include "base/log.h"
#include "base/table.h"

#include <fnmatch.h>

#define MAX_FIELDS_SIZE (1 << 20)
#define ARRAY_DATA 4 /* of bytes and of shorts, after the length */
#define ACCESS_STATIC 8
#define RECENT_FIELDS 512

#define OLD_OFFSET_SHIFT 2
#define OPTIONAL_FIELD_ITEMS 0x15 /* the flags for each of which a number follows */

u32 jvm_read_integer(const struct jvm *jvm, struct reader *stream)
{
    u32 sum = 0;

    for (u32 i = 0; i < HOTSPOT_LONGEST_NUMBER; i++) {
        u32 byte = reader_byte(stream);

        sum += (byte - (jvm->version >= 21)) << HOTSPOT_NUMBER_BITS * i;
        if (byte < HOTSPOT_NUMBER_GOES_ON)
            break;
    }
    return sum;
}

s32 jvm_read_signed(const struct jvm *jvm, struct reader *stream)
{
    u32 value = jvm_read_integer(jvm, stream);

    return (s32)(value >> 1 ^ -(value & 1));
}

bool java_read_symbol(struct java java, u64 symbol, struct buffer *to)
{
    u16 length = symbol ? memory_u16(java.memory, symbol + java.jvm->symbol_length) : 0;

    return length && memory_append(java.memory, symbol + java.jvm->symbol_text, length, to);
}

bool java_read_class_name(struct java java, u64 class, struct buffer *to)
{
    size_t start = to->size;

    if (!java_read_symbol(java, memory_word(java.memory, class + java.jvm->walker.class_name), to))
        return false;
    for (size_t i = start; i < to->size; i++)
        if (to->data[i] == '/')
            to->data[i] = '.';
    return true;
}

bool java_read_type_name(struct java java, u64 class, struct buffer *to)
{
    static const char letters[] = "ZBCSIJFD";
    static const char *const primitives[] = {"boolean", "byte", "char",  "short",
                                             "int",     "long", "float", "double"};
    SCOPED struct buffer name = {0};

    if (!java_read_class_name(java, class, &name))
        return false;

    const char *text = buffer_text(&name);
    size_t rank = strspn(text, "[");
    const char *letter = rank && text[rank] ? strchr(letters, text[rank]) : NULL;

    if (letter)
        buffer_add_text(to, primitives[letter - letters]);
    else
        buffer_add(to, text + rank + (rank && text[rank]),
                   strcspn(text + rank + (rank && text[rank]), ";"));
    while (rank--)
        buffer_add_text(to, "[]");
    return true;
}

u64 java_pool_entry(struct java java, u64 pool, u32 index)
{
    return memory_word(java.memory, pool + java.jvm->pool_size + 8ULL * index);
}

struct trail {
    u32 steps;
    u64 mark;
    bool has_ended;
};

/* Lists that change as they are read can lead in a circle. The mark moves at each power of two,
 * so it comes to lie in any circle for a whole lap. */
static bool step_to(struct trail *trail, u64 address)
{
    if (!address)
        return false;
    trail->has_ended |= address == trail->mark || ++trail->steps > JVM_MAX_CLASSES;
    if (!(trail->steps & (trail->steps - 1)))
        trail->mark = address;
    return !trail->has_ended;
}

/* The search is repeated while a class is missing. */
static void warn_once_of_limit(const char *missing)
{
    static bool has_warned;

    if (!has_warned)
        log_warning("a JVM has more than %d classes and loaders, and %s is not among the first "
                    "ones; if it runs Starlark or Truffle, those may be missing, so attach when it "
                    "has loaded fewer",
                    JVM_MAX_CLASSES, missing);
    has_warned = true;
}

bool java_each_class(struct java java, bool (*take)(void *context, u64 class), void *context)
{
    const struct jvm *jvm = java.jvm;
    struct trail trail = {0};

    for (u64 loader = memory_word(java.memory, jvm->loaders); step_to(&trail, loader);
         loader = memory_word(java.memory, loader + jvm->loader_next))
        for (u64 class = memory_word(java.memory, loader + jvm->loader_classes);
             step_to(&trail, class); class = memory_word(java.memory, class + jvm->class_next))
            trail.has_ended = !take(context, class);
    return trail.steps <= JVM_MAX_CLASSES;
}

struct class_search {
    struct java java;
    const char *const *names;
    u64 *classes;
    size_t count;
    struct buffer name;
};

static bool match_class(void *context, u64 class)
{
    struct class_search *search = context;

    search->name.size = 0;
    java_read_class_name(search->java, class, &search->name);
    for (size_t i = 0; i < search->count; i++)
        if (strcmp(buffer_text(&search->name), search->names[i]) == 0)
            search->classes[i] = class;
    return true;
}

void java_find_classes(struct java java, const char *const *names, u64 *classes, size_t count)
{
    struct class_search search = {java, names, classes, .count = count};

    memset(classes, 0, count * sizeof(*classes));

    bool is_whole = java_each_class(java, match_class, &search);

    for (size_t i = 0; i < count && !is_whole; i++)
        if (!classes[i])
            warn_once_of_limit(names[i]);
    buffer_free(&search.name);
}

struct raw_field {
    u32 name, signature, offset, access;
};

static struct raw_field read_field(const struct jvm *jvm, struct reader *stream)
{
    struct raw_field field;

    if (jvm->version < 21) {
        field.access = reader_unsigned(stream, 2);
        field.name = reader_unsigned(stream, 2);
        field.signature = reader_unsigned(stream, 2);
        reader_take(stream, 2);
        field.offset = reader_unsigned(stream, 4) >> OLD_OFFSET_SHIFT;
        return field;
    }
    field.name = jvm_read_integer(jvm, stream);
    field.signature = jvm_read_integer(jvm, stream);
    field.offset = jvm_read_integer(jvm, stream);
    field.access = jvm_read_integer(jvm, stream);
    for (u32 flags = jvm_read_integer(jvm, stream) & OPTIONAL_FIELD_ITEMS; flags;
         flags &= flags - 1)
        jvm_read_integer(jvm, stream);
    return field;
}

void java_add_fields(struct java java, u64 class, struct java_fields *fields)
{
    const struct jvm *jvm = java.jvm;
    u64 table = memory_word(java.memory, class + jvm->class_fields),
        pool = memory_word(java.memory, class + jvm->class_pool);
    size_t size = (size_t)memory_u32(java.memory, table) * (jvm->version < 21 ? 2 : 1);
    SCOPED struct buffer bytes = {0};

    memory_append(java.memory, table + ARRAY_DATA, MIN(size, MAX_FIELDS_SIZE), &bytes);

    struct reader stream = reader_over(bytes.data, bytes.size);
    u32 count = jvm->version < 21 ? memory_u16(java.memory, class + jvm->class_field_count)
                                  : jvm_read_integer(jvm, &stream);

    /* The count of those that the JVM adds after them. */
    if (jvm->version >= 21)
        jvm_read_integer(jvm, &stream);
    for (u32 i = 0; i < count && reader_left(&stream); i++) {
        struct raw_field field = read_field(jvm, &stream);
        u8 type = memory_u16(java.memory,
                             java_pool_entry(java, pool, field.signature) + jvm->symbol_text);

        array_push(&fields->all, {java_pool_entry(java, pool, field.name), field.offset,
                                  field.access & ACCESS_STATIC, type == 'L' || type == '['});
    }
}

static u32 search_field(struct java java, u64 class, const char *name)
{
    SCOPED struct java_fields fields = {0};
    SCOPED struct buffer text = {0};
    u32 offset = 0;

    /* An array's class has no table of fields. */
    for (int depth = 0; class && !offset && depth < JVM_MAX_SUPERCLASSES &&
                        (s32)memory_u32(java.memory, class + java.jvm->class_layout) > 0;
         depth++) {
        fields.all.count = 0;
        java_add_fields(java, class, &fields);
        array_for_each (field, &fields.all) {
            text.size = 0;
            if (java_read_symbol(java, field->name, &text) && strcmp(buffer_text(&text), name) == 0)
                offset = field->offset;
        }
        class = memory_word(java.memory, class + java.jvm->class_super);
    }
    return offset;
}

/* A search takes hundreds of reads. A later class at the same address has its name and its table of
 * fields elsewhere, and another JVM its variables. */
u32 java_field_offset(struct java java, u64 class, const char *name)
{
    static _Thread_local struct {
        u64 key;
        u32 offset;
    } recent[RECENT_FIELDS];
    const struct jvm *jvm = java.jvm;

    if (!class)
        return 0;

    const u64 identity[] = {jvm->loaders, class, hash_bytes(name, strlen(name)),
                            memory_word(java.memory, class + jvm->walker.class_name),
                            memory_word(java.memory, class + jvm->class_fields)};
    u64 key = hash_bytes(identity, sizeof(identity)), index = key % RECENT_FIELDS;

    if (recent[index].key == key)
        return recent[index].offset;

    u32 offset = search_field(java, class, name);
    struct memory now = memory_live(java.memory);

    /* A search also fails when the thread through which it reads has ended. */
    if (offset || memory_word(&now, class + jvm->walker.class_name)) {
        recent[index].key = key;
        recent[index].offset = offset;
    }
    return offset;
}

bool java_method_is(struct java java, u64 method, const char *name)
{
    const struct jvm *jvm = java.jvm;
    u64 constants = memory_word(java.memory, method + jvm->walker.method_constants);
    u64 pool = memory_word(java.memory, constants + jvm->walker.constants_pool);
    u16 index = memory_u16(java.memory, constants + jvm->constants_name);
    SCOPED struct buffer text = {0};

    return java_read_symbol(java, java_pool_entry(java, pool, index), &text) &&
           strcmp(buffer_text(&text), name) == 0;
}

u64 java_find_method(struct java java, u64 class, const char *name)
{
    u64 methods = memory_word(java.memory, class + java.jvm->class_methods);

    for (u64 i = 0; i < MIN(memory_u32(java.memory, methods), UINT16_MAX); i++) {
        u64 method = memory_word(java.memory, methods + sizeof(u64) * (i + 1));

        if (java_method_is(java, method, name))
            return method;
    }
    return 0;
}

bool java_class_is(struct java java, u64 class, const char *pattern)
{
    SCOPED struct buffer name = {0};

    return class && java_read_class_name(java, class, &name) &&
           fnmatch(pattern, buffer_text(&name), FNM_EXTMATCH) == 0;
}

bool java_name_by_class(struct java java, u64 class, struct script_function *function)
{
    SCOPED struct buffer name = {0};
    bool is_read = java_read_class_name(java, class, &name);
    const char *text = buffer_text(&name), *dot = strrchr(text, '.');

    function->is_marker = true;
    buffer_printf(&function->name, "[%s]", dot ? dot + 1 : text);
    return is_read;
}
