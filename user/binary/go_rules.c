#include "binary/go_rules.h"

#include "binary/code_search.h"
#include "binary/listing.h"

static bool is_named(const struct go_function *function, const char *name)
{
    return !strncmp(function->name, "runtime.", 8) && !strcmp(function->name + 8, name);
}

static struct code_range range_of(const struct go_table *table, const struct go_function *function,
                                  u32 size)
{
    u64 offset = 0;

    return elf_file_offset_of(table->file, function->address, &offset)
               ? (struct code_range){offset, size}
               : (struct code_range){0};
}

/* systemstack() loads `g` and its `m`, and compares `g` with the `gsignal`, `g0` and `curg` of
 * that. */
struct go_thread_layout go_find_thread_layout(const struct go_table *table)
{
    struct go_function function;

    for (u32 index = 0; index < table->function_count; index++) {
        if (!go_table_function(table, index, &function) || !is_named(&function, "systemstack"))
            continue;

        struct code_range code = range_of(table, &function, function.size);
        struct memory_operands found = code_operands(table->file, code);
        u32 slot =
            found.thread_local_slot ? found.thread_local_slot - function.address + code.offset : 0;

        for (size_t i = 0; i + 3 < found.count; i++)
            if (found.all[i].value == GOROUTINE_MACHINE && !found.all[i + 2].value)
                return (struct go_thread_layout){
                    HAS_LINK_REGISTER || slot ||
                        (found.thread_local && found.thread_local == (s16)found.thread_local),
                    (s16)found.thread_local, slot, (s16)found.all[i + 3].value};
    }
    return (struct go_thread_layout){0};
}

static struct unwind_rule rule_for_size(const struct go_function *function, s32 frame_size,
                                        bool is_whole)
{
    struct unwind_rule rule = go_frame_rule(frame_size, is_whole);
    /* The runtime's signal handler makes these seem to have been called from anywhere. */
    bool is_injected = is_named(function, "asyncPreempt") || is_named(function, "sigpanic0") ||
                       is_named(function, "sigpanic");

    rule.kind = frame_size < 0 ? RULE_UNKNOWN : rule.kind;
    rule.flags |= RULE_LOSES_REGISTERS | (is_injected ? RULE_CALLER_INTERRUPTED : 0);
    return rule;
}

/* For where the stack pointer is not where the frame's size says. */
static struct unwind_rule rule_elsewhere(struct go_thread_layout layout,
                                         const struct go_function *function, s32 frame_size,
                                         bool is_first_move)
{
    struct unwind_rule rule = rule_for_size(function, frame_size, true);
    bool grows_stack = is_named(function, "morestack");

    if (is_named(function, "mcall")) /* the goroutine has been put aside */
        return (struct unwind_rule){.kind = RULE_ROOT};
    if (is_first_move &&
        (grows_stack || is_named(function, "systemstack") || is_named(function, "asmcgocall"))) {
        rule.kind = layout.is_known ? RULE_GOROUTINE : RULE_UNKNOWN;
        rule.cfa_offset = grows_stack ? 0 : rule.cfa_offset;
        rule.extra = layout.user_goroutine;
        rule.base_offset =
            (s16)(HAS_LINK_REGISTER && is_named(function, "asmcgocall") ? GOROUTINE_IS_ON_STACK
                                                                        : layout.thread_local);
        rule.thread_local_slot = layout.thread_local_slot;
        return rule;
    }
    if (!frame_size)
        return (struct unwind_rule){.kind = RULE_UNKNOWN};

    s32 frame_end = rule.cfa_offset;

    rule = go_frame_pointer_rule(frame_size);
    rule.flags |= RULE_LOSES_REGISTERS;
    if (is_named(function, "cgocallback")) {
        rule.kind = RULE_GO_CALLBACK;
        rule.extra = (s16)frame_end;
    }
    return rule;
}

/* The stack pointer is elsewhere from an instruction that sets it unannounced, up to the next that
 * copies a value to it. */
static void emit_by_instruction(const struct go_table *table, struct go_thread_layout layout,
                                const struct go_function *function, u32 size, cfi_row_fn *emit,
                                void *context)
{
    struct code_range range = range_of(table, function, size);
    struct go_steps sizes = go_steps(table, function->frame_sizes);
    SCOPED struct listing listing = {0};
    bool is_elsewhere = false, has_frame = false, is_past_return = false;
    int moves = 0;

    if (!listing_decode(table->file, range, &listing)) {
        emit(context, 0, &(struct unwind_rule){.kind = RULE_UNKNOWN});
        return;
    }
    array_for_each (instruction, &listing.instructions) {
        u32 at = instruction->offset - range.offset;

        while (at >= sizes.end && go_steps_next(&sizes))
            continue;

        /* Code that is out of line may be reached from either stack. */
        bool is_doubtful = is_past_return && sizes.value && !is_named(function, "systemstack") &&
                           !is_named(function, "asmcgocall");
        struct unwind_rule rule =
            is_elsewhere || is_doubtful
                ? rule_elsewhere(layout, function, sizes.value, moves == 1 && is_elsewhere)
                : rule_for_size(function, sizes.value, has_frame);

        emit(context, at, &rule);
        has_frame = sizes.value;
        is_past_return |= instruction->operation == OPERATION_RETURN;
        if (!(instruction->written >> REGISTER_SP & 1) || instruction->written == ALL_REGISTERS ||
            instruction->operation == OPERATION_RETURN || at + instruction->length == sizes.end)
            continue;
        moves += !is_elsewhere;
        is_elsewhere = !is_elsewhere || instruction->operation != OPERATION_MOVE;
    }
}

u32 go_rules(const struct go_table *table, struct go_thread_layout layout,
             const struct go_function *function, cfi_row_fn *emit, void *context)
{
    /* The kernel's frame for a signal lies above the handler's, and leads on. */
    bool is_root = (function->flags & GO_IS_ROOT) && !is_named(function, "sigtramp");
    bool is_plain = !is_root && !(function->flags & GO_WRITES_STACK_POINTER);
    u32 size = 0;
    s32 earlier = 0;

    for (struct go_steps steps = go_steps(table, function->frame_sizes);
         go_steps_next(&steps) && steps.end <= function->size;) {
        struct unwind_rule at_first = rule_for_size(function, steps.value, earlier);
        struct unwind_rule later = rule_for_size(function, steps.value, true);

        /* A new frame may get the frame pointer only with its first instruction. */
        if (is_plain)
            emit(context, steps.start, &at_first);
        if (is_plain && steps.start + 1 < steps.end)
            emit(context, steps.start + 1, &later);
        earlier = steps.value;
        size = steps.end;
    }
    if (size && is_root)
        emit(context, 0, &(struct unwind_rule){.kind = RULE_ROOT});
    else if (size && !is_plain)
        emit_by_instruction(table, layout, function, size, emit, context);
    return size;
}
