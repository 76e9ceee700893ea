#include "binary/unwind_table.h"

#include "binary/go_rules.h"
#include "binary/plt.h"
#include "binary/svm/rules.h"

static const struct unwind_rule no_rule, underived = {.kind = RULE_UNDERIVED};

/* Where the rules for a stretch of code come from. */
enum origin {
    FROM_CFI,
    FROM_STUBS,
    FROM_GO,
    FROM_SVM,
};

struct stretch {
    u64 address;
    u32 size;
    enum origin origin;
    union {
        const struct cfi_function *cfi;
        const char *section;
        u32 go_function;
        const struct svm_method *method;
    };
};

struct builder {
    const struct elf_file *file;
    struct unwind_table *table;
    struct unwind_rules *rules;
    u32 function_offset;
    ARRAY(struct stretch) stretches;
    size_t sorted_count; /* those of the better origins, which a later one must not overlap */
    struct go_table go;
    struct go_thread_layout go_layout;
    struct svm_methods methods;
};

static u32 rule_index(struct unwind_rules *rules, const struct unwind_rule *rule)
{
    if (table_count(&rules->table) < MAX_UNWIND_RULES)
        return table_intern(&rules->table, rule, sizeof(*rule), NULL);

    u32 index = table_find(&rules->table, rule, sizeof(*rule));

    rules->dropped += index == TABLE_NONE;
    return index == TABLE_NONE ? 0 : index;
}

void unwind_table_add_row(struct unwind_table *table, struct unwind_rules *rules, u32 offset,
                          const struct unwind_rule *rule)
{
    struct unwind_row row = {offset, rule_index(rules, rule)};

    if (table->rows.count && table->rows.items[table->rows.count - 1].offset == row.offset)
        table->rows.count--;
    if (!table->rows.count || table->rows.items[table->rows.count - 1].value != row.value)
        array_push(&table->rows, row);
}

static void add_row(void *context, u32 offset, const struct unwind_rule *rule)
{
    struct builder *builder = context;

    unwind_table_add_row(builder->table, builder->rules, builder->function_offset + offset, rule);
}

static void add_stretch(struct builder *builder, struct stretch stretch)
{
    const struct stretch *all = builder->stretches.items;
    const struct {
        const struct stretch *items;
        size_t count;
    } better = {all, builder->sorted_count};
    size_t rank = array_rank(&better, address, stretch.address + stretch.size - 1);

    if (stretch.size && (!rank || all[rank - 1].address + all[rank - 1].size <= stretch.address))
        array_push(&builder->stretches, stretch);
}

static void end_origin(struct builder *builder, bool is_sorted)
{
    if (builder->stretches.count > builder->sorted_count && !(is_sorted && !builder->sorted_count))
        array_sort_by(&builder->stretches, address);
    builder->sorted_count = builder->stretches.count;
}

static void list_cfi(struct builder *builder, const struct eh_frame *frame)
{
    array_for_each (function, &frame->functions)
        add_stretch(builder,
                    (struct stretch){function->address, function->size, FROM_CFI, .cfi = function});
    end_origin(builder, true);
}

static void list_stubs(struct builder *builder, const struct elf_file *file)
{
    static const char *const sections[] = {".plt", ".plt.sec", ".plt.got", ".iplt"};

    for (size_t i = 0; i < COUNT_OF(sections); i++) {
        struct elf_span stubs = elf_file_section(file, sections[i]);

        add_stretch(builder, (struct stretch){stubs.address, stubs.size, FROM_STUBS,
                                              .section = sections[i]});
    }
    end_origin(builder, false);
}

static void list_go_functions(struct builder *builder, const struct elf_file *file)
{
    struct go_function function;

    go_table_read(&builder->go, file);
    builder->go_layout = go_find_thread_layout(&builder->go);
    for (u32 index = 0; index < builder->go.function_count; index++)
        if (go_table_function(&builder->go, index, &function) && function.frame_sizes)
            add_stretch(builder, (struct stretch){function.address, function.size, FROM_GO,
                                                  .go_function = index});
    end_origin(builder, true);
}

static void list_methods(struct builder *builder)
{
    svm_list_methods(&builder->methods, builder->file);
    array_for_each (method, &builder->methods.all)
        add_stretch(builder,
                    (struct stretch){method->address, method->size, FROM_SVM, .method = method});
    end_origin(builder, true);
}

static void add_rules(struct builder *builder, const struct stretch *stretch)
{
    struct go_function function;
    u32 size = stretch->size;

    if (stretch->origin == FROM_CFI)
        cfi_run(stretch->cfi, add_row, builder);
    else if (stretch->origin == FROM_STUBS)
        plt_rules(stretch->section, size, add_row, builder);
    else if (stretch->origin == FROM_SVM)
        svm_rules(builder->file, stretch->method, add_row, builder);
    else if (go_table_function(&builder->go, stretch->go_function, &function))
        size = go_rules(&builder->go, builder->go_layout, &function, add_row, builder);
    add_row(builder, size, &underived);
    if (stretch->origin != FROM_GO)
        array_push(&builder->table->functions, {builder->function_offset, size});
}

void unwind_table_build(struct unwind_table *table, const struct elf_file *file,
                        const struct elf_file *debug, struct unwind_rules *rules)
{
    struct builder builder = {.file = file, .table = table, .rules = rules};
    struct eh_frame frame, debug_frame;
    u64 end = 0, offset;

    *table = (struct unwind_table){0};
    rule_index(rules, &no_rule);
    eh_frame_read(&frame, file);
    debug_frame_read(&debug_frame, debug ?: file);
    list_cfi(&builder, &frame);
    list_stubs(&builder, file);
    list_go_functions(&builder, file);
    list_methods(&builder);
    list_cfi(&builder, &debug_frame);
    add_row(&builder, 0, &underived);
    array_for_each (stretch, &builder.stretches) {
        if (!elf_file_offset_of(file, stretch->address, &offset) || offset < end ||
            offset + stretch->size >= UINT32_MAX)
            continue;
        end = offset + stretch->size;
        builder.function_offset = offset;
        add_rules(&builder, stretch);
    }
    array_free(&builder.stretches);
    array_free(&builder.methods.all);
    eh_frame_free(&frame);
    eh_frame_free(&debug_frame);
}

void unwind_table_move_rules(struct unwind_table *table, struct unwind_rules *from,
                             struct unwind_rules *to)
{
    SCOPED u32 *moved = alloc_zeroed(table_count(&from->table) * sizeof(*moved));
    u64 dropped = to->dropped + from->dropped;

    for (EACH_ID(id, &from->table))
        moved[id] = rule_index(to, table_key(&from->table, id, NULL));
    array_for_each (row, &table->rows) {
        dropped += row->value && !moved[row->value];
        row->value = moved[row->value];
    }
    to->dropped = dropped;
    table_free(&from->table);
}

void unwind_table_free(struct unwind_table *table)
{
    array_free(&table->rows);
    array_free(&table->functions);
}

const struct unwind_rule *unwind_table_rule(const struct unwind_table *table,
                                            const struct unwind_rules *rules, u32 offset)
{
    size_t rank = array_rank(&table->rows, offset, offset);

    return rank ? table_key(&rules->table, table->rows.items[rank - 1].value, NULL) : &no_rule;
}

const struct code_range *unwind_table_function(const struct unwind_table *table, u32 offset)
{
    size_t rank = array_rank(&table->functions, offset, offset);
    const struct code_range *function = rank ? &table->functions.items[rank - 1] : NULL;

    return function && offset - function->offset < function->size ? function : NULL;
}
