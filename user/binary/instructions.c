#include "binary/instructions.h"

#include "binary/listing.h"

#define MAX_FUNCTION_PARTS 16
#define GO_STACK_CHECK_LENGTH 5

static const char *make_site(const struct instruction *instruction, enum site_kind kind,
                             struct code_site *site)
{
    *site = (struct code_site){instruction->offset, kind,
                               kind == SITE_PLAIN ? -1 : instruction->condition,
                               !instruction->is_emulated};
    return instruction->is_unsafe ? "the kernel cannot safely probe the instruction there" : NULL;
}

static const struct elf_symbol *symbol_at(const struct code_view *code, u32 offset, u64 *address)
{
    return elf_file_address_of(code->file, offset, address)
               ? symbols_find(code->symbols, *address, UINT64_MAX)
               : NULL;
}

const char *code_function_at(const struct code_view *code, u32 offset, struct code_range *function)
{
    const struct code_range *described = unwind_table_function(code->unwind, offset);
    u64 address;
    const struct elf_symbol *symbol = symbol_at(code, offset, &address);

    if (symbol)
        *function = (struct code_range){offset - (address - symbol->address), symbol->size};
    else if (described)
        *function = *described;
    return symbol || described ? NULL : "no symbol or unwind record shows a function there";
}

const char *code_site_at(const struct code_view *code, struct code_range function, u32 offset,
                         struct code_site *site)
{
    SCOPED struct listing listing = {0};
    const char *refusal = NOT_CODE;

    if (listing_decode(code->file, function, &listing)) {
        const struct instruction *instruction = instruction_at(&listing, offset);

        refusal = instruction ? make_site(instruction, SITE_PLAIN, site)
                              : "it is not the start of an instruction";
    }
    return refusal;
}

/* A probe on an instruction that the kernel emulates costs a fraction of one that it steps. Returns
 * the index of the first such that serves as well as the start does, or else `fallback`. */
static size_t cheaper_entry(const struct code_view *code, const struct listing *listing,
                            register_mask kept, size_t fallback)
{
    const struct instruction *all = listing->instructions.items;
    size_t index = 0;

    while (index + 1 < listing->instructions.count && !all[index].is_emulated &&
           all[index].is_plain && !(all[index].written & kept))
        index++;
    if (!all[index].is_emulated || all[index].is_unsafe ||
        all[index].offset - all[0].offset >= MAX_SKIPPED_CODE ||
        unwind_table_rule(code->unwind, code->rules, all[index].offset)->kind != RULE_REGISTER)
        return fallback;
    array_for_each (jump, &listing->instructions)
        if (jump->is_jump &&
            (jump->has_target ? jump->target > all[0].offset && jump->target <= all[index].offset
                              : jump->is_table_jump))
            return fallback;
    return index;
}

const char *code_entry_site(const struct code_view *code, struct code_range function, bool is_go,
                            register_mask kept, struct code_site *site)
{
    SCOPED struct listing listing = {0};

    /* A function's start is an instruction's, whatever follows. */
    bool is_understood = listing_decode(code->file, function, &listing);
    const struct instruction *all = listing.instructions.items;
    size_t count = listing.instructions.count, index = 0;

    /* After growing the stack, Go starts the function again. */
    for (size_t i = 0; is_go && !index && i + 1 < MIN(count, GO_STACK_CHECK_LENGTH + 1); i++)
        if (all[i].operation == OPERATION_JUMP_IF_AT_MOST && i &&
            all[i - 1].operation == OPERATION_COMPARE && all[count - 1].is_jump &&
            all[count - 1].target == function.offset)
            index = i + 1;
    while (index + 1 < count && all[index].is_harmless &&
           all[index + 1].offset - function.offset < MAX_SKIPPED_CODE)
        index++;
    if (is_understood && !is_go && count)
        index = cheaper_entry(code, &listing, kept, index);
    return count ? make_site(&all[index], SITE_PLAIN, site) : NOT_CODE;
}

struct exit_search {
    const struct code_view *code;
    u32 entry;
    ARRAY(struct code_range) parts; /* the function, then what the compiler split off it */
};

/* Whether the function's frame is gone at this offset, or was never made. */
static bool is_frameless(const struct code_view *code, u32 offset)
{
    const struct unwind_rule *rule = unwind_table_rule(code->unwind, code->rules, offset);

    return rule->kind == RULE_NONE || rule->kind == RULE_UNDERIVED ||
           (rule->cfa_register == REGISTER_SP && rule->cfa_offset == CALL_PUSHES);
}

static enum site_kind classify_jump(struct exit_search *search, const struct instruction *jump)
{
    const struct code_view *code = search->code;
    struct code_range part;
    u64 address;

    if (!jump->has_target)
        return jump->is_table_jump || !is_frameless(code, jump->offset) ? SITE_PLAIN
                                                                        : SITE_TAIL_CALL;
    if (jump->target >= search->parts.items[0].offset && jump->target <= search->entry)
        return SITE_LOOP_BACK;
    array_for_each (known, &search->parts)
        if (range_contains(*known, jump->target))
            return SITE_PLAIN;

    const struct elf_symbol *symbol = symbol_at(code, jump->target, &address);

    /* On arm64 the rules may not describe an epilogue, and no function is split without a name. */
    if ((HAS_LINK_REGISTER || is_frameless(code, jump->offset)) &&
        !(symbol && strstr(symbol->name, ".cold")))
        return SITE_TAIL_CALL;
    if (search->parts.count < MAX_FUNCTION_PARTS && !code_function_at(code, jump->target, &part))
        array_push(&search->parts, part);
    return SITE_PLAIN;
}

const char *code_exit_sites(const struct code_view *code, struct code_range function, u32 entry,
                            struct code_sites *exits)
{
    struct exit_search search = {.code = code, .entry = entry};
    const char *refusal = NULL;

    array_push(&search.parts, function);
    for (size_t part = 0; part < search.parts.count && !refusal; part++) {
        SCOPED struct listing listing = {0};

        if (!listing_decode(code->file, search.parts.items[part], &listing))
            refusal = NOT_CODE;
        for (size_t i = 0; i < listing.instructions.count && !refusal; i++) {
            const struct instruction *instruction = &listing.instructions.items[i];
            enum site_kind kind =
                instruction->operation == OPERATION_RETURN ? SITE_RETURN : SITE_PLAIN;
            struct code_site site;

            if (instruction->is_jump)
                kind = classify_jump(&search, instruction);
            if (kind != SITE_PLAIN && !(refusal = make_site(instruction, kind, &site)))
                array_push(&exits->sites, site);
        }
    }
    array_free(&search.parts);
    return refusal;
}
