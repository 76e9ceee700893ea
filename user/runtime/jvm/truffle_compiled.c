/* Reads the guest calls in code that Truffle has compiled. The values that a deoptimisation would
 * need are constants there, so nothing has to be read at the tick. */
#include "runtime/jvm/compiled.h"

#include "runtime/jvm/truffle.h"
#include "runtime/lines.h"

#define MAX_VARIABLES_SIZE (8 * HOTSPOT_LONGEST_NUMBER)
#define USUAL_OBJECTS_SIZE (16 << 10)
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
    u64 start = compiled->scopes + position.objects;
    /* The objects come just before the scopes, unless those are shared with an earlier position. */
    u64 size = position.scope > position.objects
                   ? position.scope - position.objects
                   : MIN(compiled->data_end - start, USUAL_OBJECTS_SIZE);
    SCOPED struct buffer objects = {0};

    if (slot < 0 || jvm->version != CHECKED_VERSION || !position.objects ||
        !memory_append(compiled->java.memory, start, MIN(size, MAX_OBJECTS_SIZE), &objects))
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

/* The name that Truffle gives its code ends in the tier, and only padding follows it. The constant
 * that each call has will not do, as it says "last tier" wherever no higher one is allowed. */
static enum tier tier_of(const struct compiled *compiled)
{
    char last[2 * sizeof(u64)];

    if (!compiled->is_guests_own)
        return TIER_INTERPRETED;
    if (!memory_read(compiled->java.memory, compiled->data_end - sizeof(last), last, sizeof(last)))
        return TIER_UNKNOWN;
    for (size_t at = 0; at + 2 < sizeof(last); at++)
        if (last[at] == '#' && (last[at + 1] == '1' || last[at + 1] == '2') && !last[at + 2])
            return last[at + 1] == '1' ? TIER_BASELINE : TIER_OPTIMIZED;
    return TIER_UNKNOWN;
}

static bool read_variables(const struct compiled *compiled, u32 variables,
                           struct value values[TRUFFLE_FRAME + 1])
{
    u8 bytes[MAX_VARIABLES_SIZE];
    struct field_search search = {compiled->java.jvm, reader_over(bytes, sizeof(bytes)),
                                  .object = -1};

    if (!memory_read(compiled->java.memory, compiled->scopes + variables, bytes, sizeof(bytes)))
        return false;
    jvm_read_integer(search.jvm, &search.stream); /* their count */
    for (size_t i = 0; i <= TRUFFLE_FRAME; i++)
        values[i] = read_value(&search, 0);
    return values[TRUFFLE_TARGET].kind == HOTSPOT_VALUE_OBJECT;
}

bool truffle_has_constant_target(const struct compiled *compiled, u32 variables)
{
    return read_variables(compiled, variables, (struct value[TRUFFLE_FRAME + 1]){0});
}

bool truffle_read_compiled_call(const struct compiled *compiled, struct hotspot_position position,
                                u32 variables, struct script_function *function)
{
    struct java java = compiled->java;
    struct value values[TRUFFLE_FRAME + 1];

    if (!read_variables(compiled, variables, values))
        return false;

    u64 target = constant_of(compiled, values[TRUFFLE_TARGET]);

    truffle_read_target(java, target, function);
    function->tier = tier_of(compiled);
    lines_keep_one(&function->lines, position_in_frame(compiled, position, values[TRUFFLE_FRAME],
                                                       graalpy_position_slot(java, target)));
    return true;
}
