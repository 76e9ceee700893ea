#include "binary/instructions.h"

#include <Zydis/Zydis.h>

#define MAX_FUNCTION_PARTS 16
#define GO_STACK_CHECK_LENGTH 5

#define NOT_CODE "its bytes are not all instructions, so a probe could corrupt it"

struct instruction {
    u32 offset;
    u32 target; /* of a direct jump, or what it refers to relative to itself */
    ZydisMnemonic mnemonic;
    int condition;
    bool is_jump;
    bool has_target;
    bool is_table_jump;
    bool is_emulated;
    bool is_unsafe;       /* the kernel refuses it, or some kernels emulate it wrongly */
    bool is_harmless;     /* it changes no general register */
    bool keeps_arguments; /* it goes on to the next, and leaves them and what they point to alone */
};

struct listing {
    ARRAY(struct instruction) instructions;
};

/* A bit for each general register that it writes, by the number that instructions encode. */
static u32 written_registers(const ZydisDecodedInstruction *decoded,
                             const ZydisDecodedOperand *operands)
{
    u32 written = 0;

    for (int i = 0; i < decoded->operand_count; i++) {
        if (operands[i].type != ZYDIS_OPERAND_TYPE_REGISTER ||
            !(operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
            continue;

        ZydisRegister whole =
            ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, operands[i].reg.value);

        if (ZydisRegisterGetClass(whole) == ZYDIS_REGCLASS_GPR64)
            written |= 1U << ZydisRegisterGetId(whole);
    }
    return written;
}

static bool keeps_arguments(const ZydisDecodedInstruction *decoded,
                            const ZydisDecodedOperand *operands)
{
    const u32 argument_registers = 0x3c6; /* rcx, rdx, rsi, rdi, r8, r9 */

    for (int i = 0; i < decoded->operand_count; i++) {
        bool is_written = operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE;

        if (is_written && operands[i].type == ZYDIS_OPERAND_TYPE_MEMORY &&
            operands[i].mem.base != ZYDIS_REGISTER_RSP)
            return false;
        if (is_written && operands[i].type == ZYDIS_OPERAND_TYPE_REGISTER &&
            operands[i].reg.value == ZYDIS_REGISTER_RIP)
            return false;
    }
    return !(written_registers(decoded, operands) & argument_registers);
}

static bool has_refused_prefix(const ZydisDecodedInstruction *decoded)
{
    static const u8 segments_and_lock[] = {0x26, 0x2e, 0x36, 0x3e, 0xf0};

    for (int i = 0; i < decoded->raw.prefix_count; i++)
        if (memchr(segments_and_lock, decoded->raw.prefixes[i].value, sizeof(segments_and_lock)))
            return true;
    return false;
}

/* A switch jumps through a table of addresses, or adds a table's entry to its base first. */
static bool is_table_jump(const ZydisDecodedInstruction *decoded,
                          const ZydisDecodedOperand *operand, const struct instruction *previous)
{
    if (has_refused_prefix(decoded)) /* notrack */
        return true;
    if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
        return operand->mem.base == ZYDIS_REGISTER_NONE && operand->mem.scale == 8;
    return previous && previous->mnemonic == ZYDIS_MNEMONIC_ADD;
}

static struct instruction describe(const ZydisDecodedInstruction *decoded,
                                   const ZydisDecodedOperand *operands, u32 offset,
                                   const struct instruction *previous)
{
    bool is_vector = decoded->encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY;
    bool is_direct = decoded->operand_count && operands[0].type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
    bool is_conditional = decoded->meta.category == ZYDIS_CATEGORY_COND_BR;
    struct instruction instruction = {
        .offset = offset,
        .mnemonic = decoded->mnemonic,
        .is_jump = is_conditional || decoded->mnemonic == ZYDIS_MNEMONIC_JMP,
        .condition = is_conditional ? decoded->opcode & 15 : -1,
        .is_unsafe = is_vector || has_refused_prefix(decoded),
        .is_harmless = decoded->mnemonic == ZYDIS_MNEMONIC_ENDBR64 ||
                       (is_vector && !written_registers(decoded, operands)),
        .keeps_arguments = keeps_arguments(decoded, operands),
    };

    for (int i = 0; i < decoded->operand_count_visible; i++) {
        bool is_relative = operands[i].type == ZYDIS_OPERAND_TYPE_MEMORY
                               ? operands[i].mem.base == ZYDIS_REGISTER_RIP && !instruction.is_jump
                               : is_direct && instruction.is_jump;
        ZyanU64 target;

        if (is_relative &&
            ZYAN_SUCCESS(ZydisCalcAbsoluteAddress(decoded, &operands[i], offset, &target))) {
            instruction.has_target = true;
            instruction.target = target;
        }
    }
    instruction.is_table_jump =
        instruction.is_jump && !is_direct && is_table_jump(decoded, operands, previous);
    instruction.is_emulated =
        (is_direct && (instruction.is_jump || decoded->mnemonic == ZYDIS_MNEMONIC_CALL)) ||
        (decoded->mnemonic == ZYDIS_MNEMONIC_NOP && decoded->length == 1) ||
        (decoded->mnemonic == ZYDIS_MNEMONIC_PUSH &&
         operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER);
    return instruction;
}

static const struct instruction *instruction_at(const struct listing *listing, u32 offset)
{
    size_t rank = array_rank(&listing->instructions, offset, offset);
    const struct instruction *found = rank ? &listing->instructions.items[rank - 1] : NULL;

    return found && found->offset == offset ? found : NULL;
}

static bool contains(struct code_range range, u32 offset)
{
    return offset - range.offset < range.size;
}

/* Data among the code shows as a jump into the middle of an instruction, or as a reference to the
 * function's own bytes that no computed jump could use. */
static bool is_consistent(const struct listing *listing, struct code_range range)
{
    bool refers_to_itself = false, has_computed_jump = false;

    array_for_each (instruction, &listing->instructions) {
        has_computed_jump |= instruction->is_jump && !instruction->has_target;
        if (!instruction->has_target || !contains(range, instruction->target))
            continue;
        if (!instruction_at(listing, instruction->target)) {
            /* glibc jumps over the lock prefix when there is one thread. */
            const struct instruction *whole = instruction_at(listing, instruction->target - 1);

            if (!whole || !whole->is_unsafe)
                return false;
        }
        refers_to_itself |= !instruction->is_jump && instruction->target != range.offset;
    }
    return !refers_to_itself || has_computed_jump;
}

/* The caller frees the listing, whatever the result. */
static bool decode(const struct elf_file *file, struct code_range range, struct listing *listing)
{
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    ZydisDecodedInstruction decoded;
    ZydisDecoder decoder;

    *listing = (struct listing){0};
    if (!range.size || (u64)range.offset + range.size > file->size)
        return false;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    for (u32 at = range.offset; contains(range, at); at += decoded.length) {
        size_t count = listing->instructions.count;

        if (ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, file->image + at,
                                               range.offset + range.size - at, &decoded, operands)))
            return false;
        array_push(&listing->instructions,
                   describe(&decoded, operands, at,
                            count ? &listing->instructions.items[count - 1] : NULL));
    }
    return is_consistent(listing, range);
}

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
    struct listing listing;
    const char *refusal = NOT_CODE;

    if (decode(code->file, function, &listing)) {
        const struct instruction *instruction = instruction_at(&listing, offset);

        refusal = instruction ? make_site(instruction, SITE_PLAIN, site)
                              : "it is not the start of an instruction";
    }
    array_free(&listing.instructions);
    return refusal;
}

/* A probe on an instruction that the kernel emulates costs a fraction of one that it steps. Returns
 * the index of the first such that serves as well as the start does, or else `fallback`. */
static size_t cheaper_entry(const struct code_view *code, const struct listing *listing,
                            size_t fallback)
{
    const struct instruction *all = listing->instructions.items;
    size_t index = 0;

    while (index + 1 < listing->instructions.count && !all[index].is_emulated &&
           all[index].keeps_arguments)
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
                            struct code_site *site)
{
    struct listing listing;

    /* A function's start is an instruction's, whatever follows. */
    bool is_understood = decode(code->file, function, &listing);
    const struct instruction *all = listing.instructions.items;
    size_t count = listing.instructions.count, index = 0;

    /* After growing the stack, Go starts the function again. */
    for (size_t i = 0; is_go && !index && i + 1 < MIN(count, GO_STACK_CHECK_LENGTH + 1); i++)
        if (all[i].mnemonic == ZYDIS_MNEMONIC_JBE && i &&
            all[i - 1].mnemonic == ZYDIS_MNEMONIC_CMP && all[count - 1].is_jump &&
            all[count - 1].target == function.offset)
            index = i + 1;
    while (index + 1 < count && all[index].is_harmless &&
           all[index + 1].offset - function.offset < MAX_SKIPPED_CODE)
        index++;
    if (is_understood && !is_go && count)
        index = cheaper_entry(code, &listing, index);

    const char *refusal = count ? make_site(&all[index], SITE_PLAIN, site) : NOT_CODE;

    array_free(&listing.instructions);
    return refusal;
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

    return rule->kind == RULE_NONE || (rule->cfa_register == REGISTER_SP && rule->cfa_offset == 8);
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
        if (contains(*known, jump->target))
            return SITE_PLAIN;

    const struct elf_symbol *symbol = symbol_at(code, jump->target, &address);

    if (is_frameless(code, jump->offset) && !(symbol && strstr(symbol->name, ".cold")))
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
        struct listing listing;

        if (!decode(code->file, search.parts.items[part], &listing))
            refusal = NOT_CODE;
        for (size_t i = 0; i < listing.instructions.count && !refusal; i++) {
            const struct instruction *instruction = &listing.instructions.items[i];
            enum site_kind kind =
                instruction->mnemonic == ZYDIS_MNEMONIC_RET ? SITE_RETURN : SITE_PLAIN;
            struct code_site site;

            if (instruction->is_jump)
                kind = classify_jump(&search, instruction);
            if (kind != SITE_PLAIN && !(refusal = make_site(instruction, kind, &site)))
                array_push(&exits->sites, site);
        }
        array_free(&listing.instructions);
    }
    array_free(&search.parts);
    return refusal;
}
