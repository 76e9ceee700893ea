/* The objects that frames hold: of threads, of generators and of tracebacks. */
#include "runtime/cpython/walk.h"

#define MAX_LOCALS 4096
#define REFERENCE_TAGS 3ULL /* from 3.14 */
#define OLD_CODE_VARIABLES 72

/* How many words a generator has after its header, before 3.11. */
#define OLD_GENERATOR_WORDS 7

void python_reach_locals(struct python_walk *walk, u64 frame, u32 path, enum name_kind kind)
{
    const struct cpython_offsets *offsets = &walk->layout.walker;
    bool is_object = offsets->frames == CPYTHON_FRAME_OBJECTS;
    u64 code = python_word(walk, frame + offsets->frame_code) & ~REFERENCE_TAGS;
    const struct python_type *type = python_type_of(walk, code);

    if (!type || type->kind != KIND_CODE || (is_object && !(type = python_type_of(walk, frame))))
        return;

    u64 first = is_object ? frame + type->shape.basic_size - WORD
                          : cpython_first_local(&walk->layout, frame);
    u64 names =
        python_word(walk, code + (is_object ? OLD_CODE_VARIABLES : offsets->code_file - 2 * WORD));
    const struct python_type *tuple = python_type_of(walk, names);
    u64 named = tuple ? python_field(walk, names, LENGTH) : 0;
    u64 count = (cpython_stack_top(&walk->heap, frame, first) - first) / WORD;
    SCOPED struct buffer name = {0};

    for (u64 i = 0; i < MIN(MAX(named, count > MAX_LOCALS ? 0 : count), MAX_LOCALS); i++) {
        u64 value = python_word(walk, first + i * WORD) & ~REFERENCE_TAGS;
        u64 text = i < named ? python_word(walk, names + tuple->shape.basic_size + i * WORD) : 0;

        name.size = 0;
        if (kind == NAME_FIELD) {
            python_reach_if_mapped(walk, value, path,
                                   text ? python_field_name(walk, text) : NO_NAME);
        } else if (value && text &&
                   cpython_read_text(&walk->heap,
                                     python_word(walk, code + offsets->code_qualified_name),
                                     &name)) {
            buffer_add_text(&name, "().");
            if (python_read_identifier(walk, text, &name))
                python_reach_if_mapped(walk, value, path,
                                       graph_name(walk->graph, kind, buffer_text(&name)));
        }
    }
}

/* The generator's own words come first, and from 3.11 its frame follows. */
u64 python_visit_generator(struct python_walk *walk, u64 object, const struct python_type *type,
                           u32 path)
{
    u64 fields = object + walk->layout.object_size,
        frame = object + cpython_generator_frame(&walk->layout);

    python_scan(walk, fields,
                walk->layout.minor >= 11 ? frame - fields : OLD_GENERATOR_WORDS * WORD, path);
    if (walk->layout.minor >= 11)
        python_reach_locals(walk, frame, path, NAME_FIELD);
    else
        python_reach(walk, python_word(walk, frame), path, NO_NAME);
    return type->shape.basic_size;
}

/* A traceback keeps such an object. From 3.11 it points at the frame itself. */
u64 python_visit_frame(struct python_walk *walk, u64 object, u32 path)
{
    bool is_apart = walk->layout.minor >= 11;

    graph_reach_weakly(walk->graph,
                       (struct reference){python_field(walk, object, !is_apart), HINT_NONE, path},
                       NO_NAME);
    python_reach_locals(walk, is_apart ? python_field(walk, object, FRAME_CONTENTS) : object, path,
                        NAME_FIELD);
    return 0;
}
