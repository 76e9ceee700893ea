#include "binary/unwind_table.h"

#include "binary/plt.h"

static const struct unwind_rule no_rule;

struct builder {
    struct unwind_table *table;
    struct unwind_rules *rules;
    u32 function_offset;
};

static u32 rule_index(struct unwind_rules *rules, const struct unwind_rule *rule)
{
    if (table_count(&rules->table) < MAX_UNWIND_RULES)
        return table_intern(&rules->table, rule, sizeof(*rule), NULL);

    u32 index = table_find(&rules->table, rule, sizeof(*rule));

    rules->dropped += index == TABLE_NONE;
    return index == TABLE_NONE ? 0 : index;
}

static void add_row(void *context, u32 offset, const struct unwind_rule *rule)
{
    struct builder *builder = context;
    struct unwind_table *table = builder->table;
    struct unwind_row row = {builder->function_offset + offset, rule_index(builder->rules, rule)};

    if (table->rows.count && table->rows.items[table->rows.count - 1].offset == row.offset)
        table->rows.count--;
    if (!table->rows.count || table->rows.items[table->rows.count - 1].value != row.value)
        array_push(&table->rows, row);
}

/* A section of stubs stands in the list as a function with no CIE and its name for instructions. */
static void list_stubs_without_cfi(struct eh_frame *frame, const struct elf_file *file)
{
    static const char *const sections[] = {".plt", ".plt.sec", ".plt.got", ".iplt"};

    for (size_t i = 0; i < COUNT_OF(sections); i++) {
        struct elf_span stubs = elf_file_section(file, sections[i]);

        if (!stubs.size)
            continue;

        size_t rank = array_rank(&frame->functions, address, stubs.address + stubs.size - 1);
        struct cfi_function *before = rank ? &frame->functions.items[rank - 1] : NULL;

        if (before && before->address + before->size > stubs.address)
            continue;
        array_reserve(&frame->functions, 1);

        struct cfi_function *place = &frame->functions.items[rank];

        memmove(place + 1, place, (frame->functions.count++ - rank) * sizeof(*place));
        *place = (struct cfi_function){
            .address = stubs.address, .size = stubs.size, .instructions = (const u8 *)sections[i]};
    }
}

void unwind_table_build(struct unwind_table *table, const struct elf_file *file,
                        struct unwind_rules *rules)
{
    struct builder builder = {.table = table, .rules = rules};
    struct eh_frame frame;
    u64 end = 0, offset;

    *table = (struct unwind_table){0};
    rule_index(rules, &no_rule);
    eh_frame_read(&frame, file);
    list_stubs_without_cfi(&frame, file);
    if (frame.functions.count)
        add_row(&builder, 0, &no_rule);
    array_for_each (function, &frame.functions) {
        if (!elf_file_offset_of(file, function->address, &offset) || offset < end ||
            offset + function->size >= UINT32_MAX)
            continue;
        end = offset + function->size;
        builder.function_offset = offset;
        if (function->common)
            cfi_run(function, add_row, &builder);
        else
            plt_rules((const char *)function->instructions, function->size, add_row, &builder);
        add_row(&builder, function->size, &no_rule);
        array_push(&table->functions, {offset, function->size});
    }
    eh_frame_free(&frame);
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
