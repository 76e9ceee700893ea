/* Reads the guest calls in code that Truffle has compiled. The values that a deoptimisation would
 * need are constants there, so nothing has to be read at the tick. */
#include "runtime/jvm/compiled.h"

#include "base/text.h"
#include "runtime/jvm/truffle.h"
#include "runtime/lines.h"

#define MAX_VARIABLES_SIZE (8 * HOTSPOT_LONGEST_NUMBER)
#define MAX_OBJECTS_SIZE (256 << 10)
#define MAX_NESTING 64

/* The only version whose description of objects has been checked. */
#define CHECKED_VERSION 17

struct value {
    u32 kind;
    s32 number;
};

/* Looks for one field of one of the objects that the code does not allocate. */
struct field_search {
    const struct jvm *jvm;
    struct reader stream;
    s32 object;
    u32 field;
    struct value found;
};

static struct value read_value(struct field_search *search, int depth)
{
    struct reader *stream = &search->stream;
    struct value value = {jvm_read_integer(search->jvm, stream), 0};

    if (value.kind == HOTSPOT_VALUE_MARKER)
        return value;
    value.number = value.kind == HOTSPOT_VALUE_INT || value.kind == HOTSPOT_VALUE_LONG
                       ? jvm_read_signed(search->jvm, stream)
                       : (s32)jvm_read_integer(search->jvm, stream);
    if (value.kind == HOTSPOT_VALUE_LONG || value.kind == HOTSPOT_VALUE_DOUBLE)
        jvm_read_integer(search->jvm, stream);
    if (value.kind != HOTSPOT_VALUE_VIRTUAL && value.kind != HOTSPOT_VALUE_BOX)
        return value;
    if (depth == MAX_NESTING) {
        reader_take(stream, SIZE_MAX);
        return value;
    }
    read_value(search, depth + 1); /* its class */
    for (u32 field = 0, count = jvm_read_integer(search->jvm, stream);
         field < count && !stream->failed; field++) {
        struct value item = read_value(search, depth + 1);

        if (value.number == search->object && field == search->field && !stream->failed)
            search->found = item;
    }
    return (struct value){HOTSPOT_VALUE_VIRTUAL_AGAIN, value.number};
}

/* A marker if the value is no such object. */
static struct value field_of(const struct jvm *jvm, const struct buffer *objects,
                             struct value object, u32 field)
{
    struct field_search search = {jvm, reader_over(objects->data, objects->size), object.number,
                                  field, .found.kind = HOTSPOT_VALUE_MARKER};

    for (u32 left = jvm_read_integer(jvm, &search.stream);
         object.kind == HOTSPOT_VALUE_VIRTUAL_AGAIN && left && !search.stream.failed; left--)
        read_value(&search, 0);
    return search.found;
}

/* Returns 0 if it is not known, as when the frame has been allocated after all. */
static u32 position_in_frame(const struct compiled *compiled, struct hotspot_position position,
                             struct value frame, s32 slot)
{
    /* FrameWithoutBoxing.indexedPrimitiveLocals. Each of its items takes two values. */
    const u32 numbers_field = 3;
    const struct jvm *jvm = compiled->java.jvm;
    SCOPED struct buffer objects = {0};

    if (slot < 0 || jvm->version != CHECKED_VERSION || !position.objects ||
        !memory_append(compiled->java.memory, compiled->scopes + position.objects,
                       MIN(position.scope - position.objects, MAX_OBJECTS_SIZE), &objects))
        return 0;

    struct value item =
        field_of(jvm, &objects, field_of(jvm, &objects, frame, numbers_field), 2 * slot + 1);

    return item.kind == HOTSPOT_VALUE_INT || item.kind == HOTSPOT_VALUE_LONG ? item.number : 0;
}

static u64 constant_of(const struct compiled *compiled, struct value value)
{
    return value.kind == HOTSPOT_VALUE_OBJECT && value.number
               ? memory_word(compiled->java.memory, compiled->constants + 8ULL * (value.number - 1))
               : 0;
}

/* A call has its tier as a constant. Outside one, the name of the target's code ends in it. */
static enum tier tier_of(const struct compiled *compiled, u64 target, u64 state)
{
    struct java java = compiled->java;
    SCOPED struct buffer name = {0};

    if (java_class_is(java, java_class_of(java, state), "*.CompilationState")) {
        truffle_read_text(java, java_follow(java, state, "name"), &name);
        return text_starts_with(buffer_text(&name), "FIRST_TIER")  ? TIER_BASELINE
               : text_starts_with(buffer_text(&name), "LAST_TIER") ? TIER_OPTIMIZED
                                                                   : TIER_INTERPRETED;
    }

    u64 code = java_follow(java, target, "installedCode");

    if (java_number(java, code, "address") == (u32)compiled->blob)
        truffle_read_text(java, java_follow(java, code, "name"), &name);
    return text_ends_with(buffer_text(&name), "#1")   ? TIER_BASELINE
           : text_ends_with(buffer_text(&name), "#2") ? TIER_OPTIMIZED
                                                      : TIER_UNKNOWN;
}

bool truffle_read_compiled_call(const struct compiled *compiled, struct hotspot_position position,
                                u32 variables, struct script_function *function)
{
    struct java java = compiled->java;
    u8 bytes[MAX_VARIABLES_SIZE];
    struct field_search search = {java.jvm, reader_over(bytes, sizeof(bytes)), .object = -1};
    struct value values[TRUFFLE_TIER + 1];

    if (!memory_read(java.memory, compiled->scopes + variables, bytes, sizeof(bytes)))
        return false;
    jvm_read_integer(java.jvm, &search.stream); /* their count */
    for (size_t i = 0; i < COUNT_OF(values); i++)
        values[i] = read_value(&search, 0);
    if (values[TRUFFLE_TARGET].kind != HOTSPOT_VALUE_OBJECT)
        return false;

    u64 target = constant_of(compiled, values[TRUFFLE_TARGET]);

    truffle_read_target(java, target, function);
    function->tier = tier_of(compiled, target, constant_of(compiled, values[TRUFFLE_TIER]));
    lines_keep_one(&function->lines, position_in_frame(compiled, position, values[TRUFFLE_FRAME],
                                                       graalpy_position_slot(java, target)));
    return true;
}
