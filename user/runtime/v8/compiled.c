/* Finds the compiled code around an address, and names the calls that are inlined there. */
#include "runtime/v8/safepoints.h"
#include "runtime/v8/scripts.h"

#include "arch.h"
#include "runtime/lines.h"

#define MAX_CODE_SIZE (4 << 20)
#define MAX_INLINING 256
#define MAX_PATTERN ((V8_PATTERN_COPIED - 16) / 2)
#define KIND_MASK 15

/* An entry of the table of inlined calls. */
struct inlining {
    u64 position; /* of the call */
    s32 literal;  /* that is the callee, or -1 for the outermost function */
    u32 unused;
};

/* Up to Node 18 the header is all the code's object. After that it points to it. */
static bool read_header(struct v8 v8, u64 start, struct v8_code *code)
{
    const struct v8_layout *layout = v8.layout;
    u64 header = start - v8.node->constants.code_header + 1;

    if (v8_type(v8, header) != v8.node->constants.code_header_type)
        return false;
    code->object = layout->major > 10 ? v8_field(v8, header, 8) : header;
    code->start = start;
    code->size = memory_u32(v8.memory, code->object - 1 + layout->code_size);
    code->kind = memory_u32(v8.memory, code->object - 1 + layout->code_flags) & KIND_MASK;
    code->is_maglev = layout->operand_counts && code->kind == v8.node->constants.baseline_kind + 1;
    code->data = v8_field(v8, code->object, layout->code_deoptimization);
    return v8_type(v8, code->object) == v8.node->constants.code_type;
}

static bool find_code(struct v8 v8, u64 address, struct v8_code *code)
{
    for (u64 start = address & -(u64)V8_CODE_ALIGNMENT; address - start < MAX_CODE_SIZE;
         start -= V8_CODE_ALIGNMENT) {
        u64 map;

        if (!memory_read(v8.memory, start - v8.node->constants.code_header, &map, sizeof(map)))
            return false;
        if (map < POINTER_LIMIT && map > UINT32_MAX && map % 8 <= 1 && read_header(v8, start, code))
            return address - start < code->size;
    }
    return false;
}

static u64 table_of(struct v8 v8, const struct v8_code *code)
{
    return v8_field(v8, code->object, v8.layout->code_deoptimization + 8);
}

/* The table has the size of the prologue, and then that of each bytecode's code. */
static u32 bytecode_offset(struct v8 v8, const struct v8_code *code, u64 bytecode, u32 code_offset)
{
    const struct node *node = v8.node;
    SCOPED struct buffer table = {0};
    SCOPED struct buffer bytes = {0};
    u32 at = 0;

    v8_read_bytes(v8, table_of(v8, code), &table);
    memory_append(v8.memory, bytecode - 1 + node->constants.bytecode_start,
                  MIN(v8_length(v8, bytecode), V8_MAX_TABLE_SIZE), &bytes);

    struct reader sizes = reader_over(table.data, table.size);
    u64 end = reader_uleb(&sizes);

    if (code_offset < end)
        return 0;
    while ((end += reader_uleb(&sizes)) <= code_offset && !sizes.failed && at + 1 < bytes.size) {
        u8 first = bytes.data[at];

        /* The first two bytecodes, and the next two under a debugger, widen the next's operands. */
        at += first < 4 ? 1 + node->bytecode_sizes[1 + first % 2][(u8)bytes.data[at + 1]]
                        : node->bytecode_sizes[0][first];
    }
    return at + 1;
}

static bool read_baseline(struct v8 v8, const u64 *facts, const struct v8_code *code, u32 offset,
                          struct script_function *function)
{
    u64 shared = facts[V8_FACT_SHARED], bytecode = v8_bytecode_of(v8, shared);

    /* Before its frame is built, the code does not tell its function. Its caller gets the tick. */
    if (!shared) {
        function->is_stub = function->is_internal = true;
        return true;
    }
    if (!bytecode || (code->data != bytecode && v8_field(v8, code->data, 8) != bytecode))
        return false;

    SCOPED struct v8_positions positions =
        v8_read_positions(v8, v8_field(v8, bytecode, v8.layout->bytecode_positions));
    s32 character =
        v8_position_at(&positions, bytecode_offset(v8, code, bytecode, offset)).character;

    function->tier = TIER_BASELINE;
    return v8_read_function_at(v8, facts[V8_FACT_SERIAL], shared, character, function);
}

static u64 outermost_function(struct v8 v8, const struct v8_code *code)
{
    u64 shared = v8_item(v8, code->data, v8.layout->shared_index);

    /* From Node 24 it is wrapped. */
    return v8_type(v8, shared) == v8.node->constants.shared_type ? shared : v8_field(v8, shared, 8);
}

static bool read_inlinings(struct v8 v8, u64 serial, const struct v8_code *code,
                           struct v8_position position, struct script_function *function)
{
    u64 inlinings = v8_item(v8, code->data, v8.layout->shared_index + V8_DATA_INLININGS);
    u64 outermost = outermost_function(v8, code);

    for (int depth = 0; position.inlining != V8_NO_POSITION; depth++) {
        u64 at = (u64)position.inlining * sizeof(struct inlining);
        struct inlining call;

        if (depth == MAX_INLINING || at >= v8_length(v8, inlinings) ||
            !memory_read(v8.memory, inlinings - 1 + V8_ARRAY_ITEMS + at, &call, sizeof(call)) ||
            !v8_read_function_at(v8, serial,
                                 call.literal < 0 ? outermost : v8_literal(v8, code, call.literal),
                                 position.character, function))
            return false;
        position = v8_unpack_position(call.position);
        /* Maglev notes an earlier place than that of the call. */
        position.character = code->is_maglev ? V8_NO_POSITION : position.character;
        function = function->inlined_into = alloc_zeroed(sizeof(*function));
    }
    return v8_read_function_at(v8, serial, outermost, position.character, function);
}

/* Frees the frames. The innermost's line is left out unless the code is at its call. */
static bool name_resumed_frames(struct v8 v8, u64 serial, const struct v8_code *code,
                                struct v8_resumed_frames frames, bool is_at_call,
                                struct script_function *function)
{
    bool is_read = frames.all.count && frames.all.count <= MAX_INLINING &&
                   frames.all.items[0].shared == outermost_function(v8, code);

    for (size_t i = frames.all.count; is_read && i--; is_at_call = true) {
        const struct v8_resumed_frame *frame = &frames.all.items[i];

        is_read = v8_read_interpreted(v8, serial, frame->shared, function);
        lines_keep_one(&function->lines,
                       is_at_call ? frame->bytecode_offset + v8.node->constants.bytecode_start - 1
                                  : 0);
        if (i)
            function = function->inlined_into = alloc_zeroed(sizeof(*function));
    }
    array_free(&frames.all);
    return is_read;
}

/* An instruction is in the calls that are open on both sides of it. */
static struct v8_resumed_frames frames_around(struct v8 v8, const struct v8_code *code, u32 offset)
{
    struct v8_neighbours near = v8_find_neighbours(v8, code, offset);
    struct v8_resumed_frames frames = {0};

    if (near.before.entry < 0 || near.after.entry < 0)
        return frames;
    frames = v8_read_resumed_frames(v8, code, near.before.entry);

    struct v8_resumed_frames later = v8_read_resumed_frames(v8, code, near.after.entry);
    const struct v8_resumed_frame *one = frames.all.items, *other = later.all.items;
    size_t count = 0;

    while (count < MIN(frames.all.count, later.all.count) &&
           one[count].shared == other[count].shared &&
           (!count || one[count - 1].bytecode_offset == other[count - 1].bytecode_offset))
        count++;
    frames.all.count = count;
    array_free(&later.all);
    return frames;
}

/* Maglev's code has no table of positions before Node 25, and a coarse one after. */
static bool read_optimized(struct v8 v8, const u64 *facts, const struct v8_code *code, u32 offset,
                           bool is_return, struct script_function *function)
{
    u64 serial = facts[V8_FACT_SERIAL], identity = facts[V8_FACT_IDENTITY];
    u32 first_exit =
        v8_integer(v8_item(v8, code->data, v8.layout->shared_index + V8_DATA_FIRST_EXIT));
    struct v8_safepoint safepoint = {0, -1};
    struct v8_position position = {0, V8_NO_POSITION, V8_NO_POSITION};

    if (identity && v8_identify(v8, outermost_function(v8, code)) != identity)
        return false;
    if (is_return && (code->is_maglev || offset >= first_exit))
        safepoint = v8_find_safepoint(v8, code, offset);
    if (code->is_maglev && safepoint.entry >= 0)
        return name_resumed_frames(
            v8, serial, code, v8_read_resumed_frames(v8, code, safepoint.entry), true, function);
    offset = (safepoint.return_offset ?: offset) - is_return;
    if (!code->is_maglev || offset < first_exit) {
        SCOPED struct v8_positions positions = v8_read_positions(v8, table_of(v8, code));

        position = v8_position_at(&positions, offset);
    }
    if (code->is_maglev && position.character == V8_NO_POSITION && offset < first_exit) {
        struct v8_resumed_frames frames = frames_around(v8, code, offset);

        if (frames.all.count)
            return name_resumed_frames(v8, serial, code, frames, false, function);
        array_free(&frames.all);
    }
    return read_inlinings(v8, serial, code, position, function);
}

static bool read_regexp(struct v8 v8, u64 pattern, struct script_function *function)
{
    SCOPED struct buffer text = {0};

    function->is_stub = true;
    buffer_add_text(&function->name, "RegExp");
    if (v8_read_string(v8, pattern, MAX_PATTERN, &text))
        buffer_printf(&function->name, " /%s%s/", buffer_text(&text),
                      v8_string_length(v8, pattern) > MAX_PATTERN ? "..." : "");
    return true;
}

bool v8_read_compiled(struct v8 v8, const u64 *facts, u64 address, bool is_return,
                      struct script_function *function)
{
    u32 baseline = v8.node->constants.baseline_kind;
    struct v8_code code = {0};

    if (!find_code(v8, address - is_return, &code))
        return false;

    u32 offset = address - code.start;

    if (code.kind == baseline)
        return read_baseline(v8, facts, &code, offset - is_return, function);
    if (code.kind > baseline) {
        bool is_read = read_optimized(v8, facts, &code, offset, is_return, function);

        function->tier = TIER_OPTIMIZED;
        return is_read;
    }
    if (code.kind == v8.layout->regexp_kind)
        return read_regexp(v8, facts[V8_FACT_PATTERN], function);
    /* What is left are a function's own copy of the interpreter, and the ways into WebAssembly. */
    if (facts[V8_FACT_SHARED])
        return v8_read_interpreted(v8, facts[V8_FACT_SERIAL], facts[V8_FACT_SHARED], function);
    function->is_stub = function->is_internal = true;
    return true;
}
