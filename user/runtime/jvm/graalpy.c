/* GraalPy's functions, with their files and lines. */
#include "runtime/jvm/truffle.h"

#include "runtime/lines.h"

#define PACKAGE "com.oracle.graal.python."
#define OPCODE_COUNT 256
#define MAX_TABLE_SIZE (4 << 20)

/* The bytes of a table of places that are no small number. */
#define LARGE_NUMBER (-128)
#define NEXT_LINE (-127)
#define OTHER_LINE (-126)
#define LARGE_STEP_UP 127
#define LARGE_STEP_DOWN (-124)

/* The size of each opcode's instruction. Reading them takes a search of all classes, so the last
 * sizes read are tried first in any process: wrong ones do not fit a function's table of places. */
static struct {
    u8 sizes[OPCODE_COUNT];
    u64 jvm, class; /* that they were read for */
} instructions;

void graalpy_read_instructions(struct java java, u64 class)
{
    u64 all = class ? java_follow_static(java, class, "VALUES") : 0;

    for (u32 opcode = 0; opcode < MIN(java_length(java, all), OPCODE_COUNT); opcode++)
        instructions.sizes[opcode] =
            1 + java_number(java, java_item(java, all, opcode), "argLength");
}

static struct reader read_bytes(struct java java, u64 array, struct buffer *bytes)
{
    memory_append(java.memory, array + java.jvm->objects.byte_array_items,
                  MIN(java_length(java, array), MAX_TABLE_SIZE), bytes);
    return reader_over(bytes->data, bytes->size);
}

static s32 read_number(struct reader *places)
{
    s32 steps = 0;
    s8 byte;

    while ((byte = (s8)reader_byte(places)) == LARGE_NUMBER)
        steps++;
    return steps * (byte < 0 ? LARGE_STEP_DOWN : LARGE_STEP_UP) + byte;
}

/* Returns by how much the line changes. The column follows that. */
static s32 read_place(struct reader *places)
{
    s8 first = (s8)(reader_left(places) ? *places->next : 0);
    s32 lines = first == NEXT_LINE;

    reader_take(places, first == NEXT_LINE || first == OTHER_LINE);
    if (first == OTHER_LINE)
        lines = read_number(places);
    read_number(places);
    return lines;
}

/* The table has where each instruction starts and ends. The first has no line, since a frame that
 * has noted no position seems to be there. */
static bool add_lines(struct reader code, struct reader places, struct script_function *function)
{
    const u8 *start = code.next;
    u32 line = function->first_line;

    while (reader_left(&code) && instructions.sizes[*code.next]) {
        line += read_place(&places);
        read_place(&places);
        lines_add(&function->lines, MAX(code.next - start, 1), line);
        reader_take(&code, instructions.sizes[*code.next]);
    }
    if (!reader_left(&code) && !reader_left(&places) && !code.failed && !places.failed)
        return true;
    function->lines.size = 0;
    return false;
}

static void read_lines(struct java java, u64 unit, struct script_function *function)
{
    SCOPED struct buffer code_bytes = {0}, place_bytes = {0};
    struct reader code = read_bytes(java, java_follow(java, unit, "code"), &code_bytes);
    struct reader places =
        read_bytes(java, java_follow(java, unit, "srcOffsetTable"), &place_bytes);
    u32 collections = memory_u32(java.memory, java.jvm->collections);
    u64 class = java_class_of(java, unit);

    if (add_lines(code, places, function) ||
        (instructions.jvm == java.jvm->collections && instructions.class == class))
        return;

    u64 opcodes;

    java_find_classes(java, (const char *const[]){GRAALPY_OPCODES}, &opcodes, 1);
    graalpy_read_instructions(java, opcodes);
    instructions.jvm = java_has_not_collected(java, collections) ? java.jvm->collections : 0;
    instructions.class = class;
    add_lines(code, places, function);
}

/* 0 unless the root runs bytecode. A generator has one more for each place where it goes on. */
static u64 bytecode_root(struct java java, u64 root)
{
    if (java_class_is(java, java_class_of(java, root), PACKAGE "*.PBytecodeGeneratorRootNode"))
        root = java_follow(java, root, "rootNode");
    return java_class_is(java, java_class_of(java, root), PACKAGE "*.PBytecodeRootNode") ? root : 0;
}

bool graalpy_read_root(struct java java, u64 root, struct script_function *function)
{
    u64 class = java_class_of(java, root);

    if (!java_class_is(java, class, PACKAGE "*"))
        return false;

    u64 function_root = bytecode_root(java, root), unit = java_follow(java, function_root, "co");

    if (unit) {
        truffle_read_text(java, java_follow(java, unit, "qualname"), &function->name);
        truffle_read_source(java, java_follow(java, function_root, "source"), &function->file);
        function->first_line = java_number(java, unit, "startLine");
        function->is_internal = (u8)java_number(java, function_root, "internal");
        read_lines(java, unit, function);
    } else if (java_class_is(java, class, "*.BuiltinFunctionRootNode")) {
        truffle_read_text(java, java_follow(java, root, "name"), &function->name);
        buffer_add_text(&function->file, "<builtin>");
    } else if (java_class_is(java, class, "*Bytecode*RootNode") &&
               !java_class_is(java, class, "*GeneratorFunctionRootNode")) {
        return false; /* of a version that is not known */
    } else {
        java_name_by_class(java, class, function);
        function->is_internal = true;
    }
    return true;
}

s32 graalpy_position_slot(struct java java, u64 target)
{
    u64 root = java_follow(java, target, "rootNode");

    root = bytecode_root(java, java_follow(java, root, "loopNode") ?: root);
    return root ? (s32)java_number(java, root, "bcioffset") : -1;
}
