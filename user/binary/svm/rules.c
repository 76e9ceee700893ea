/* The table has one size for each frame. Only where that is built and taken down is code decoded,
 * since decoding all of it would take a second. */
#include "binary/svm/rules.h"

#include "binary/frame_state.h"
#include "binary/unwind_table.h"

#define MAX_PROLOGUE 8
#define MAX_PROLOGUE_FROM_C 64
#define MAX_EPILOGUE 8

/* An intrinsic calls nothing, and pushes what it likes. */
#define MIN_INTRINSIC_SIZE 512

struct emitter {
    const struct elf_file *file;
    struct code_range code;
    cfi_row_fn *emit;
    void *context;
};

void svm_list_methods(struct svm_methods *methods, const struct elf_file *file)
{
    if (REFUSED_RUNTIMES >> RUNTIME_native_image & 1)
        return;

    struct svm_method *last = NULL;
    struct svm_code code;

    *methods = (struct svm_methods){0};
    if (!svm_code_read(&code, file))
        return;
    for (struct svm_entry entry = svm_entries_from(&code, 0);
         svm_next_entry(&code, &entry) && entry.offset < code.size;) {
        if (last && entry.starts_method)
            last->size = code.address + entry.offset - last->address;
        if (entry.starts_method) {
            array_push(&methods->all, {code.address + entry.offset, code.size - entry.offset,
                                       entry.frame_size, entry.is_called_from_c, false});
            last = &methods->all.items[methods->all.count - 1];
        }
        if (last)
            last->has_calls |= entry.follows_call;
    }
}

/* A callee keeps no register for its caller, not even the frame pointer. */
static struct unwind_rule rule_of(struct frame_state state)
{
    for (int reg = 0; reg < REGISTER_COUNT; reg++) {
        if (reg != REGISTER_SP)
            state.depths[reg] = UNKNOWN_DEPTH;
        if (state.saved_at[reg] > state.depths[REGISTER_SP])
            state.saved_at[reg] = 0;
    }
    state.untouched = 0;

    struct unwind_rule rule = frame_state_rule(&state);

    rule.flags = (rule.flags & ~RULE_IS_GUESS) | RULE_LOSES_REGISTERS;
    return rule;
}

static void emit_state(const struct emitter *emitter, u32 at, const struct frame_state *state)
{
    struct unwind_rule rule = rule_of(*state);

    emitter->emit(emitter->context, at, &rule);
}

static bool decode(const struct emitter *emitter, u32 at, struct stack_effect *effect)
{
    return at < emitter->code.size &&
           stack_effect_at(emitter->file, emitter->code.offset + at, effect) &&
           at + effect->length <= emitter->code.size;
}

/* Returns where it ends. A method that C calls saves C's registers before its own first call. */
static u32 emit_prologue(const struct emitter *emitter, const struct svm_method *method,
                         struct frame_state *state)
{
    s32 depth = (s32)RETURN_SLOT(method->frame_size);
    struct stack_effect effect;
    u32 at = 0;

    for (int left = method->is_called_from_c ? MAX_PROLOGUE_FROM_C : MAX_PROLOGUE;
         left && (method->is_called_from_c || state->depths[REGISTER_SP] != depth) &&
         decode(emitter, at, &effect) && (effect.flow == FLOW_NEXT || effect.flow == FLOW_BRANCH);
         left--) {
        struct frame_state next = *state;

        frame_state_apply(&next, &effect);
        if (state->depths[REGISTER_SP] == depth &&
            (next.depths[REGISTER_SP] != depth || effect.loaded != NO_REGISTER))
            break;
        emit_state(emitter, at, state);
        *state = next;
        at += effect.length;
    }
    state->depths[REGISTER_SP] = depth;
    emit_state(emitter, at, state);
    return at;
}

/* Returns where it ends, or the next byte if the bytes at `start` only look like one. */
static u32 emit_epilogue(const struct emitter *emitter, const struct frame_state *body, u32 start)
{
    struct frame_state states[MAX_EPILOGUE] = {*body};
    u32 offsets[MAX_EPILOGUE] = {start};
    struct stack_effect effect;

    for (int last = 0; last + 1 < MAX_EPILOGUE && decode(emitter, offsets[last], &effect); last++) {
        offsets[last + 1] = offsets[last] + effect.length;
        if (effect.flow == FLOW_NEXT || effect.flow == FLOW_BRANCH) {
            states[last + 1] = states[last];
            frame_state_apply(&states[last + 1], &effect);
            continue;
        }
        if (effect.flow < FLOW_JUMP || effect.flow == FLOW_TRAP || states[last].depths[REGISTER_SP])
            break;
        for (int i = 1; i <= last; i++)
            emit_state(emitter, offsets[i], &states[i]);
        emit_state(emitter, offsets[last + 1], body);
        return offsets[last + 1];
    }
    return start + 1;
}

void svm_rules(const struct elf_file *file, const struct svm_method *method, cfi_row_fn *emit,
               void *context)
{
    struct frame_state body = frame_state_at_entry();
    u64 offset;

    if (!elf_file_offset_of(file, method->address, &offset) || offset + method->size > file->size ||
        (!method->has_calls && method->size >= MIN_INTRINSIC_SIZE)) {
        emit(context, 0, &(struct unwind_rule){.kind = RULE_UNDERIVED});
        return;
    }

    struct emitter emitter = {file, {offset, method->size}, emit, context};
    const u8 *code = file->image + offset;

    for (u32 at = emit_prologue(&emitter, method, &body);
         (at += code_until_frame_release(code + at, method->size - at)) < method->size;)
        at = emit_epilogue(&emitter, &body, at);
}
