/* Names the calls that are inlined at a place in compiled code. */
#include "runtime/jvm/compiled.h"

#include "base/table.h"
#include "runtime/lines.h"

#define MAX_POSITIONS_SIZE (16 << 20)
#define MAX_SCOPE_SIZE (4 * HOTSPOT_LONGEST_NUMBER)
#define MAX_INLINING 1024 /* a guest's call takes a dozen */
#define HIGHEST_LEVEL 4

/* One method of those that are inlined at a position. */
struct compiled_scope {
    u32 caller; /* a scope, or 0 */
    u64 method;
    s32 bytecode;
    u32 variables; /* 0 if only the method and the line are known */
};

/* What describes one instruction. */
struct place {
    struct function_facts facts;
    struct compiled compiled;
    struct hotspot_position position;
    bool is_only_outermost; /* of the position's guests */
};

static struct compiled locate_tables(struct java java, u64 blob)
{
    const struct hotspot_scopes *fields = &java.jvm->scopes;
    const struct memory *memory = java.memory;
    bool is_apart = java.jvm->walker.has_offsets;
    u64 fixed = is_apart ? memory_word(memory, blob + fields->fixed_data) : blob;
    u64 changing = is_apart ? memory_word(memory, blob + fields->changing_data) : blob;
    u64 code = memory_word(memory, blob + java.jvm->walker.blob_code);
    u32 first = memory_u32(memory, blob + fields->positions);
    u32 size = memory_u32(memory, blob + fields->positions_end) - first;
    struct compiled compiled = {
        java,
        blob,
        .code = is_apart ? blob + (u32)code : code,
        .scopes = is_apart ? fixed + memory_u32(memory, blob + fields->scopes)
                           : memory_word(memory, blob + fields->scopes),
        .metadata = changing + memory_u32(memory, blob + fields->metadata),
        .data_end = changing + memory_u32(memory, blob + java.jvm->compiled_data_size),
        .constants = blob + memory_u32(memory, blob + java.jvm->compiled_constants),
    };

    if (size <= MAX_POSITIONS_SIZE)
        memory_append(memory, fixed + first, size, &compiled.positions);
    return compiled;
}

struct hotspot_position compiled_position_after(const struct compiled *compiled, s32 offset)
{
    const struct {
        const struct hotspot_position *items;
        size_t count;
    } all = {(const void *)compiled->positions.data, compiled->positions.size / sizeof(*all.items)};

    for (size_t at = array_rank(&all, end, offset); at < all.count; at++)
        if (all.items[at].scope)
            return all.items[at];
    return (struct hotspot_position){0};
}

static bool read_scope(const struct compiled *compiled, u32 at, struct compiled_scope *scope)
{
    struct java java = compiled->java;
    u8 bytes[MAX_SCOPE_SIZE];
    struct reader stream = reader_over(bytes, sizeof(bytes));

    if (!memory_read(java.memory, compiled->scopes + at, bytes, sizeof(bytes)))
        return false;
    scope->caller = jvm_read_integer(java.jvm, &stream);

    u32 method = jvm_read_integer(java.jvm, &stream);

    scope->method = memory_word(java.memory, compiled->metadata + 8ULL * (method - 1));
    scope->bytecode = (s32)jvm_read_integer(java.jvm, &stream) - 1;
    scope->variables = jvm_read_integer(java.jvm, &stream);
    return method;
}

/* A guest whose target is a constant goes inside the method that calls it. */
static struct script_function *add_guest(const struct compiled *compiled,
                                         struct hotspot_position position, u32 variables,
                                         struct script_function *caller)
{
    struct script_function guest = {0};

    if (!variables || !truffle_read_compiled_call(compiled, position, variables, &guest))
        return caller;
    guest.inlined_into = alloc_copy(caller, sizeof(*caller));
    *caller = guest;
    return guest.inlined_into;
}

static bool read_scopes(const struct compiled *compiled, struct hotspot_position position,
                        struct script_function *function)
{
    struct compiled_scope scope = {.caller = position.scope};
    bool calls_guest = false;

    for (int depth = 0; depth < MAX_INLINING; depth++) {
        if (!read_scope(compiled, scope.caller, &scope) ||
            !hotspot_read_method(compiled->java, scope.method, function))
            return false;
        lines_keep_one(&function->lines, MAX(scope.bytecode, 0));
        calls_guest |= function->role == ROLE_CALLS_GUEST;
        /* A guard before the guest's first effect describes the start of the code. */
        if (function->role == ROLE_CALLS_GUEST ||
            (!scope.caller && !calls_guest && compiled->is_guests_own))
            function = add_guest(compiled, position, scope.variables, function);
        if (!scope.caller)
            return true;
        function = function->inlined_into = alloc_zeroed(sizeof(*function));
    }
    return false;
}

/* Where no position is ahead, only the function that the code was compiled for is known. */
static void keep_outermost_guest(struct script_function *function)
{
    struct script_function *inside = NULL;

    for (struct script_function *part = function; part->inlined_into; part = part->inlined_into)
        inside = part->inlined_into->role >= ROLE_GUEST ? part : inside;
    if (!inside)
        return;

    struct script_function *guest = inside->inlined_into;

    inside->inlined_into = NULL;
    script_function_free(function);
    *function = *guest;
    free(guest);
}

/* Java's own compilers also compile profiledPERoot, for interpreted guests. Only in Truffle's code
 * is its target a constant. */
static bool is_truffles(const struct compiled *compiled, struct hotspot_position position)
{
    struct compiled_scope scope = {.caller = position.scope};

    for (int depth = 0; compiled->is_guests_own && scope.caller && depth < MAX_INLINING; depth++)
        if (!read_scope(compiled, scope.caller, &scope))
            return false;
    return scope.variables && truffle_has_constant_target(compiled, scope.variables);
}

/* An instruction that has no scope of its own gets the next one's. The caller frees `positions`. */
static bool find_place(struct java java, struct place *place)
{
    if (!memory_read(java.memory, FUNCTION_FACTS_ADDRESS, &place->facts, sizeof(place->facts)))
        return false;

    const u64 *facts = place->facts.words;
    struct compiled *compiled = &place->compiled;
    s32 offset = (s32)facts[HOTSPOT_FACT_OFFSET];

    *compiled = locate_tables(java, facts[HOTSPOT_FACT_CODE]);
    compiled->is_guests_own = java_method_is(java, facts[HOTSPOT_FACT_METHOD], "profiledPERoot");
    place->position = compiled_position_after(compiled, offset);
    if (place->position.end != offset + 1 && is_truffles(compiled, place->position)) {
        struct hotspot_position likely = truffle_likely_position(compiled, offset);

        place->is_only_outermost = !likely.scope;
        place->position = likely.scope ? likely : place->position;
    }
    return true;
}

static bool is_still_there(const struct place *place)
{
    struct java java = place->compiled.java;

    return memory_u32(&(struct memory){.tid = java.memory->tid},
                      place->compiled.blob + java.jvm->walker.compiled_id) ==
           (u32)place->facts.words[HOTSPOT_FACT_COMPILATION];
}

u64 hotspot_identify_compiled(struct java java)
{
    struct place place = {0};
    bool is_found = find_place(java, &place) && place.position.scope && is_still_there(&place);
    const u64 identity[] = {place.compiled.blob, place.facts.words[HOTSPOT_FACT_COMPILATION],
                            place.position.scope, place.position.objects, place.is_only_outermost};

    buffer_free(&place.compiled.positions);
    return is_found ? hash_bytes(identity, sizeof(identity)) : 0;
}

/* Level 0 is the wrapper of a native method. */
static enum tier tier_of(u8 level)
{
    return !level ? TIER_RUNTIME : level < HIGHEST_LEVEL ? TIER_BASELINE : TIER_OPTIMIZED;
}

/* Code that has been freed since, and a native method's, still have their outermost method. */
bool hotspot_read_compiled(struct java java, struct script_function *function)
{
    struct place place = {0};

    if (!find_place(java, &place))
        return false;

    bool is_read = place.position.scope && read_scopes(&place.compiled, place.position, function) &&
                   is_still_there(&place);

    buffer_free(&place.compiled.positions);
    if (!is_read) {
        script_function_free(function);
        *function = (struct script_function){0};
        is_read = hotspot_read_method(java, place.facts.words[HOTSPOT_FACT_METHOD], function);
        function->lines.size = 0;
        function->role = place.compiled.is_guests_own ? ROLE_CALLS_GUEST : function->role;
    }
    if (place.is_only_outermost)
        keep_outermost_guest(function);
    if (function->role < ROLE_GUEST)
        function->tier =
            tier_of(place.facts.words[HOTSPOT_FACT_COMPILATION] >> HOTSPOT_LEVEL_SHIFT);
    return is_read;
}
