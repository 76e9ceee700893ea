#include "probe/actions.h"

#include "base/text.h"
#include "probe/allocators.h"
#include "probe/expression.h"

#define MIXES_ARGUMENTS_AND_RESULT                                                                 \
    "the arguments are gone when retval is known; use one or the other"

struct builder {
    const struct probe_spec *spec;
    const struct section *section;
    const struct probed_file *probed;
    const struct point *point;
    struct functions *functions;
    struct sited_actions *actions;
    bool has_hooks; /* no function holds both an enter and a return point */
};

static bool refuse(const struct builder *builder, const char *what, const char *why)
{
    const struct section *section = builder->section;

    /* The tracer's own probes only make it quicker to notice a jump. */
    if (section->kind == SECTION_JUMP)
        return true;
    return spec_error(builder->spec, section, section->settings[builder->point->key].line,
                      "%s %s in %s: %s; choose another %s", what, builder->point->name,
                      text_base_name(builder->probed->file->path), why,
                      section->kind == SECTION_FUNCTION ? "function" : "point");
}

static enum probe_action_kind kind_of(const struct section *section, enum key key)
{
    bool is_enter = key == KEY_ENTER;

    switch (section->kind) {
    case SECTION_CONTEXT:
        if (key == KEY_CLOSE)
            return ACTION_CONTEXT_CLOSE;
        return is_enter ? ACTION_CONTEXT_ENTER : ACTION_CONTEXT_RETURN;
    case SECTION_PHASE:
        return is_enter ? ACTION_PHASE_ENTER : ACTION_PHASE_RETURN;
    case SECTION_COUNTER:
        return ACTION_COUNT;
    case SECTION_ALLOC:
        return ACTION_ALLOC_ENTER;
    case SECTION_FREE:
        return ACTION_FREE;
    case SECTION_JUMP:
        return section->jump_action;
    default:
        if (key == KEY_UNWIND)
            return ACTION_FRAME_UNWIND;
        return is_enter ? ACTION_FRAME_ENTER : ACTION_FRAME_RETURN;
    }
}

static struct sited_action new_action(const struct builder *builder, const struct place *place,
                                      enum key key)
{
    const struct section *section = builder->section;
    struct sited_action sited = {
        .site = place->site,
        .semaphore_offset = place->semaphore_offset,
        .action =
            {
                .kind = kind_of(section, key),
                .pairing = section->pairing,
                .section = section - builder->spec->sections.items,
                .flags = section->jump_flags |
                         (section->kind == SECTION_FUNCTION ? ACTION_IS_NATIVE : 0) |
                         (place->is_go ? ACTION_IS_GO : 0) |
                         (section->kind == SECTION_ALLOC || section->kind == SECTION_FREE
                              ? ACTION_IS_DESCRIBED
                              : 0) |
                         (place->is_at_start ? ACTION_AT_START : 0),
                .anchor_register = REGISTER_SP,
                .anchor_offset = place->is_at_start ? CALL_PUSHES : 0,
            },
    };

    memset(sited.action.results, NO_RESULT, sizeof(sited.action.results));
    return sited;
}

static bool compile(struct expression_builder *builder)
{
    const struct setting *settings = builder->section->settings;

    switch (builder->action->kind) {
    case ACTION_FRAME_ENTER:
    case ACTION_CONTEXT_ENTER:
        return expression_compile(builder, KEY_IF, RESULT_CONDITION) &&
               expression_compile(builder, KEY_NAME, RESULT_NAME) &&
               expression_compile(builder, KEY_FILE, RESULT_FILE) &&
               expression_compile(builder, KEY_LINE, RESULT_LINE) &&
               expression_compile(builder, KEY_HEAP, RESULT_HEAP) &&
               expression_compile(builder, settings[KEY_DEPTH].text ? KEY_DEPTH : KEY_ID,
                                  RESULT_VALUE);
    case ACTION_FRAME_RETURN:
        return expression_compile(builder, KEY_RETURN_IF, RESULT_CONDITION) &&
               expression_compile(builder,
                                  settings[KEY_DEPTH].text
                                      ? KEY_DEPTH + !!settings[KEY_RETURN_DEPTH].text
                                      : KEY_ID,
                                  RESULT_VALUE);
    case ACTION_FRAME_UNWIND:
        return expression_compile(builder, KEY_UNWIND_DEPTH, RESULT_VALUE);
    case ACTION_CONTEXT_RETURN:
        return true;
    case ACTION_ALLOC_ENTER:
        return expression_compile(builder, KEY_IF, RESULT_CONDITION) &&
               expression_compile(builder, KEY_SIZE, RESULT_SIZE);
    case ACTION_ALLOC_RETURN:
        return expression_compile(builder, KEY_ADDRESS, RESULT_ADDRESS);
    case ACTION_FREE:
        return expression_compile(builder, KEY_IF, RESULT_CONDITION) &&
               expression_compile(builder, KEY_ADDRESS, RESULT_ADDRESS);
    case ACTION_COUNT:
        if (!settings[KEY_ADD].text) {
            builder->action->results[RESULT_VALUE] = builder->action->operation_count++;
            builder->action->operations[0] =
                (struct probe_operation){.code = OP_CONSTANT, .value = 1};
        }
        return expression_compile(builder, KEY_IF, RESULT_CONDITION) &&
               expression_compile(builder, KEY_ADD, RESULT_VALUE);
    default:
        return expression_compile(builder, KEY_ID, RESULT_VALUE);
    }
}

/* Adds `leaving` at each way out of the place's function. */
static bool add_exits(const struct builder *builder, const struct place *place,
                      struct sited_action leaving)
{
    /* Only a jump back to a probed start would look like another call. */
    u32 entry = place->is_at_start ? place->site.offset : 0;
    struct code_sites exits = {0};
    const char *refusal =
        place->function_refusal
            ?: code_exit_sites(&builder->probed->code, place->function, entry, &exits);

    leaving.semaphore_offset = 0;
    leaving.action.anchor_register = REGISTER_SP;
    leaving.action.anchor_offset = CALL_PUSHES;
    for (size_t i = 0; i < exits.sites.count && !refusal; i++) {
        struct sited_action sited = leaving;

        sited.site = exits.sites.items[i];
        if (sited.site.kind == SITE_LOOP_BACK &&
            (leaving.action.kind != ACTION_FRAME_RETURN || place->is_go))
            continue;
        if (sited.site.kind == SITE_TAIL_CALL &&
            (leaving.action.kind == ACTION_COUNT || leaving.action.kind == ACTION_ALLOC_RETURN))
            refusal = "it can end in a tail call, which leaves no return value to see";
        if (sited.site.kind == SITE_LOOP_BACK)
            sited.action.kind = ACTION_LOOP_BACK;
        sited.action.flags |= (sited.site.kind == SITE_TAIL_CALL ? ACTION_IS_TAIL_CALL : 0) |
                              (sited.site.condition >= 0 ? ACTION_IS_CONDITIONAL : 0);
        sited.action.condition = sited.site.condition;
        array_push(&builder->actions->all, sited);
    }
    array_free(&exits.sites);
    return !refusal || refuse(builder, "there is no safe way to see the return of", refusal);
}

bool action_anchor_at_call(const struct code_view *code, struct sited_action *sited)
{
    const struct unwind_rule *rule =
        unwind_table_rule(code->unwind, code->rules, sited->site.offset);

    if (rule->kind != RULE_REGISTER)
        return false;
    sited->action.anchor_register = rule->cfa_register;
    sited->action.anchor_offset = rule->cfa_offset;
    return true;
}

static u64 fixed_name(const struct builder *builder)
{
    const struct section *section = builder->section;

    if (section->kind == SECTION_CONTEXT || section->settings[KEY_NAME].text)
        return 0;
    return functions_add_fixed(
        builder->functions, RUNTIME_probes,
        *section->name && section->kind != SECTION_FUNCTION ? section->name : builder->point->name,
        section->kind == SECTION_FUNCTION);
}

/* The size is known at the point, and the address there too, or when the function returns. */
static bool add_allocation(const struct builder *builder, const struct place *place,
                           struct expression_builder *expressions, struct sited_action *entering)
{
    const struct section *section = builder->section;
    struct sited_action leaving = new_action(builder, place, KEY_RETURN);
    struct expression_builder result = {
        .section = section, .source = expressions->source, .action = &leaving.action};

    leaving.action.kind = ACTION_ALLOC_RETURN;
    if (!compile(&result))
        return spec_error(builder->spec, section, result.error_line, "%s", result.error);
    if (result.uses_return_value && result.uses_arguments)
        return spec_error(builder->spec, section, section->line, MIXES_ARGUMENTS_AND_RESULT);
    if (!spec_has(builder->spec, SECTION_FREE))
        entering->action.flags |= ACTION_IS_UNFREED;
    if (!result.uses_return_value) {
        entering->action.flags |= ACTION_IS_WHOLE;
        if (!expression_compile(expressions, KEY_ADDRESS, RESULT_ADDRESS))
            return spec_error(builder->spec, section, expressions->error_line, "%s",
                              expressions->error);
    } else if (place->is_go) {
        return refuse(builder, "there is no safe way to see the result of",
                      "it is Go code, whose stacks move");
    }
    if (place->site.offset != place->function.offset &&
        !action_anchor_at_call(&builder->probed->code, entering) && !place->is_at_start &&
        result.uses_return_value)
        return refuse(builder, "there is no safe way to see the return of",
                      "no unwind record says where its frame is");
    array_push(&builder->actions->all, *entering);
    if (!result.uses_return_value)
        return true;
    if (leaving.action.operation_count > 1 || place->function_refusal)
        return add_exits(builder, place, leaving);

    const char *refusal = allocator_add_returns(builder->probed, place->function.offset, false,
                                                leaving.action, builder->actions);

    return !refusal || refuse(builder, "there is no safe way to see the return of", refusal);
}

static bool add_place(const struct builder *builder, const struct place *place)
{
    const struct section *section = builder->section;
    enum key key = builder->point->key;
    struct sited_action sited = new_action(builder, place, key);
    struct expression_builder expressions = {.section = section,
                                             .source = {place->usdt_arguments, place->is_go},
                                             .action = &sited.action};

    if (place->is_go && (section->kind == SECTION_CONTEXT || section->kind == SECTION_PHASE))
        return refuse(builder, "a context or phase cannot be tied to",
                      "it is Go code, and a goroutine changes threads unseen");
    if (!compile(&expressions))
        return spec_error(builder->spec, section, expressions.error_line, "%s", expressions.error);
    if (expressions.uses_return_value && expressions.uses_arguments)
        return spec_error(builder->spec, section, section->line, MIXES_ARGUMENTS_AND_RESULT);
    if (section->kind == SECTION_ALLOC)
        return add_allocation(builder, place, &expressions, &sited);
    if (expressions.uses_return_value)
        return add_exits(builder, place, sited);
    if (key == KEY_ENTER)
        sited.action.name_key = fixed_name(builder);
    /* A function that is only there to hold a point returns at once; its caller stays. */
    if (place->is_at_start ? place->site.offset != place->function.offset : builder->has_hooks)
        action_anchor_at_call(&builder->probed->code, &sited);
    if (key == KEY_ENTER && section->pairing == PAIR_BY_CALL) {
        if (!place->is_at_start && !action_anchor_at_call(&builder->probed->code, &sited))
            return refuse(builder, "there is no safe way to see the return of",
                          "no unwind record says where its frame is");
        if (!add_exits(builder, place, new_action(builder, place, KEY_RETURN)))
            return false;
    }
    array_push(&builder->actions->all, sited);
    return true;
}

static bool has_hooks(const struct probed_file *probed, const struct section *section)
{
    SCOPED struct places enters = {0}, returns = {0};
    bool shares_a_function = false;

    array_for_each (point, &section->points)
        points_find(probed, point, point->key == KEY_ENTER ? &enters : &returns);
    array_for_each (enter, &enters.all)
        array_for_each (leave, &returns.all)
            shares_a_function |= enter->function.offset == leave->function.offset;
    return !shares_a_function;
}

bool actions_for_section(const struct probe_spec *spec, size_t index,
                         const struct probed_file *probed, struct functions *functions,
                         struct sited_actions *actions)
{
    struct builder builder = {spec, &spec->sections.items[index], probed, NULL, functions, actions,
                              false};
    size_t first = actions->all.count, kept = first;
    bool is_safe = !builder.section->allocator || allocator_actions(spec, index, probed, actions);

    builder.has_hooks = builder.section->kind <= SECTION_PHASE &&
                        builder.section->pairing != PAIR_BY_CALL &&
                        has_hooks(probed, builder.section);
    for (size_t i = 0; i < builder.section->points.count && is_safe; i++) {
        SCOPED struct places places = {0};
        const char *refusal =
            points_find(probed, builder.point = &builder.section->points.items[i], &places);

        is_safe = !refusal || refuse(&builder, "cannot probe", refusal);
        array_for_each (place, &places.all)
            is_safe = is_safe && add_place(&builder, place);
    }
    /* Two points in one function share its exits. */
    for (size_t i = first; i < actions->all.count; i++) {
        const struct sited_action *sited = &actions->all.items[i],
                                  *known = &actions->all.items[first];

        while (known < &actions->all.items[kept] &&
               (known->site.offset != sited->site.offset ||
                known->action.kind != sited->action.kind ||
                known->action.condition != sited->action.condition))
            known++;
        if (known == &actions->all.items[kept])
            actions->all.items[kept++] = *sited;
    }
    actions->all.count = kept;
    return is_safe;
}
