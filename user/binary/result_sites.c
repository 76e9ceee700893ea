#include "binary/result_sites.h"

#include "binary/listing.h"

#define MAX_INSTRUCTIONS 16384

struct search {
    const struct code_view *code;
    u32 function;
    struct listing listing; /* all that a call can run in its own frame */
    ARRAY(u32) pending;
    struct result_sites *sites;
    bool has_table_jump;
    const char *refusal;
};

static int by_offset(const void *a, const void *b)
{
    return ORDER(((const struct instruction *)a)->offset, ((const struct instruction *)b)->offset);
}

static void add_site(struct search *search, const struct instruction *at, int condition,
                     struct result_site site)
{
    site.site = (struct code_site){at->offset, SITE_RETURN, condition, !at->is_emulated};
    if (at->is_unsafe)
        search->refusal = "the kernel cannot safely probe an instruction near its return";
    array_push(&search->sites->all, site);
}

static void follow(struct search *search, const struct instruction *jump)
{
    const struct elf_file *file = search->code->file;
    u64 address = 0, code = 0;

    elf_file_address_of(file, jump->target, &address);
    elf_file_read(file, address, &code, sizeof(code));

    const struct elf_symbol *symbol = symbols_find(search->code->symbols, address, address);
    SCOPED char *name = alloc_printf("%.*s", symbol ? (int)strcspn(symbol->name, "@") : 0,
                                     symbol ? symbol->name : "");
    struct elf_symbol own;
    u64 offset;

    /* calloc ends in memset, which returns its first argument, and is far too hot to probe. A stub
     * with no name leads to a function that is chosen by CPU, as those are. */
    if (!strcmp(name, "memset") || !strcmp(name, "memcpy") || !strcmp(name, "memmove") ||
        (code_is_stub(code) && !*name))
        add_site(search, jump, jump->condition,
                 (struct result_site){.result_register = ARGUMENT_REGISTER(0),
                                      .call_offset = CALL_PUSHES});
    else if (!code_is_stub(code))
        array_push(&search->pending, jump->target);
    else if (elf_file_find_symbol(file, name, &own) &&
             elf_file_offset_of(file, own.address, &offset))
        array_push(&search->pending, offset);
}

/* A stripped file without .eh_frame does not say where a function ends, so the flow must. */
static bool decode_run(struct search *search, u32 offset)
{
    SCOPED struct listing run = {0};
    bool is_code;

    while ((is_code = listing_decode_one(search->code->file, offset, &run))) {
        const struct instruction *last = &run.instructions.items[run.instructions.count - 1];

        offset += last->length;
        if (last->ends_flow || instruction_at(&search->listing, offset) ||
            run.instructions.count > MAX_INSTRUCTIONS)
            break;
    }
    array_for_each (instruction, &run.instructions)
        array_push(&search->listing.instructions, *instruction);
    return is_code;
}

static void decode_reachable(struct search *search)
{
    struct listing *listing = &search->listing;

    array_push(&search->pending, search->function);
    while (search->pending.count && !search->refusal) {
        u32 offset = search->pending.items[--search->pending.count];
        size_t first = listing->instructions.count;
        struct code_range part = {0};

        if (instruction_at(listing, offset))
            continue;
        if (code_function_at(search->code, offset, &part)
                ? !decode_run(search, offset)
                : !listing_decode(search->code->file, part, listing))
            search->refusal = NOT_CODE;
        for (size_t i = first; i < listing->instructions.count; i++) {
            const struct instruction *jump = &listing->instructions.items[i];

            search->has_table_jump |= jump->is_table_jump;
            if (jump->is_jump && jump->has_target && !range_contains(part, jump->target))
                follow(search, jump);
        }
        array_sort(&listing->instructions, by_offset);
        if (listing->instructions.count > MAX_INSTRUCTIONS)
            search->refusal = "it jumps to too much other code";
    }
}

/* Moves `site` from after the instruction to before it. False if the result is not there yet. */
static bool step_back(const struct instruction *instruction, struct result_site *site)
{
    bool makes_result = instruction->written >> site->result_register & 1;

    if (((instruction->written >> REGISTER_SP & 1) && !instruction->popped) ||
        (makes_result && instruction->copied < 0))
        return false;
    if (makes_result)
        site->result_register = instruction->copied;
    site->call_offset += instruction->popped;
    return true;
}

static void add_sites_before(struct search *search, const struct instruction *at,
                             enum result_moment moment)
{
    struct result_site site = {.result_register = REGISTER_RESULT, .call_offset = CALL_PUSHES};

    for (;; at--) {
        const struct instruction *before = at > search->listing.instructions.items ? at - 1 : NULL;
        bool falls_in =
            before && before->offset + before->length == at->offset && !before->ends_flow;
        struct result_site earlier = site;

        bool ends_at_call = falls_in && before->callee && moment == RESULT_AS_SOON_AS_KNOWN &&
                            (CALLEE_SAVED_REGISTERS >> site.result_register & 1);

        if (search->has_table_jump || at->offset == search->function ||
            (at->operation == OPERATION_RETURN && at->is_emulated) ||
            (falls_in && !before->is_jump && !ends_at_call &&
             ((moment == RESULT_AFTER_WRITES && !before->is_plain) ||
              !step_back(before, &earlier)))) {
            add_site(search, at, -1, site);
            return;
        }
        array_for_each (jump, &search->listing.instructions)
            if (jump->is_jump && jump->has_target && jump->target == at->offset)
                add_site(search, jump, jump->condition, site);
        if (falls_in && before->is_jump)
            add_site(search, before, before->condition ^ 1, site);
        if (ends_at_call)
            add_site(search, before, -1, site);
        if (!falls_in || before->is_jump || ends_at_call)
            return;
        site = earlier;
    }
}

const char *code_result_sites(const struct code_view *code, u32 function, enum result_moment moment,
                              struct result_sites *sites)
{
    struct search search = {.code = code, .function = function, .sites = sites};

    decode_reachable(&search);
    array_for_each (instruction, &search.listing.instructions)
        if (instruction->operation == OPERATION_RETURN && !search.refusal)
            add_sites_before(&search, instruction, moment);
    array_free(&search.listing.instructions);
    array_free(&search.pending);
    return search.refusal;
}
