#include "binary/cfi.h"

#include <dwarf.h>

#define MAX_REMEMBERED 16

enum place {
    PLACE_SAME,
    PLACE_UNDEFINED,
    PLACE_AT_CFA,
    PLACE_AT_FP,
    PLACE_REGISTER,
    PLACE_UNSUPPORTED,
};

struct saved {
    enum place place;
    s64 value;
};

enum column {
    COLUMN_RETURN,
    COLUMN_FP,
    COLUMN_BASE,
    COLUMN_SP,
    COLUMN_OTHERS,
    COLUMN_IGNORED = COLUMN_OTHERS + OTHER_SAVED_REGISTERS,
    COLUMN_COUNT,
};

struct row {
    enum rule_kind kind;
    u64 cfa_register;
    s64 cfa_offset;
    s64 extra;
    struct saved columns[COLUMN_COUNT];
};

struct machine {
    const struct cfi_function *function;
    cfi_row_fn *emit;
    void *context;
    u64 offset;
    struct row row;
    struct row initial;
    size_t remembered_count;
    struct row *remembered;
};

static bool fits_16(s64 value)
{
    return value == (s16)value;
}

static struct unwind_rule make_rule(const struct row *row)
{
    const struct saved *address = &row->columns[COLUMN_RETURN];
    const struct saved *fp = &row->columns[COLUMN_FP];
    const struct saved *base = &row->columns[COLUMN_BASE];
    const struct saved *sp = &row->columns[COLUMN_SP];
    struct unwind_rule rule = {.kind = row->kind};
    const struct saved in_link = {PLACE_REGISTER, REGISTER_LINK};

    if (address->place == PLACE_UNDEFINED)
        return (struct unwind_rule){.kind = RULE_ROOT};
    if (HAS_LINK_REGISTER && address->place == PLACE_SAME)
        address = &in_link;
    if (address->place == PLACE_REGISTER && (u64)address->value < REGISTER_COUNT)
        rule.flags = RULE_RETURN_IN_REGISTER;
    else if (address->place != PLACE_AT_CFA)
        return (struct unwind_rule){0};
    if (row->kind == RULE_NONE || row->cfa_register >= REGISTER_COUNT ||
        row->cfa_offset != (s32)row->cfa_offset || !fits_16(row->extra) || !fits_16(address->value))
        return (struct unwind_rule){0};
    rule.cfa_register = row->cfa_register;
    rule.cfa_offset = (s32)row->cfa_offset;
    rule.extra = (s16)row->extra;
    rule.return_offset = (s16)address->value;
    if ((fp->place == PLACE_AT_CFA || fp->place == PLACE_AT_FP) && fits_16(fp->value)) {
        rule.flags |= RULE_FP_SAVED | (fp->place == PLACE_AT_FP ? RULE_FP_AT_FP : 0);
        rule.fp_offset = (s16)fp->value;
    }
    if (base->place == PLACE_AT_CFA)
        rule_note_saved(&rule, REGISTER_BASE, base->value);
    for (int i = 0; i < OTHER_SAVED_REGISTERS; i++) {
        const struct saved *other = &row->columns[COLUMN_OTHERS + i];

        if (other->place != PLACE_SAME)
            rule_note_saved(&rule, FIRST_OTHER_SAVED_REGISTER + i,
                            other->place == PLACE_AT_CFA ? other->value : 0);
    }
    /* In longjmp the CFA is the jmp_buf, and registers hold the frame that it lands in. */
    if (sp->place == PLACE_REGISTER && (rule.flags & RULE_RETURN_IN_REGISTER)) {
        rule.flags = RULE_RETURN_IN_REGISTER | RULE_FP_IN_REGISTER;
        rule.cfa_register = (u64)sp->value % REGISTER_COUNT;
        rule.cfa_offset = 0;
        rule.fp_offset = (s16)(fp->place == PLACE_REGISTER ? fp->value : REGISTER_FP);
    }
    return rule;
}

static void advance(struct machine *machine, u64 distance)
{
    u64 left = machine->function->size - machine->offset;

    if (!distance || !left)
        return;

    struct unwind_rule rule = make_rule(&machine->row);

    machine->emit(machine->context, machine->offset, &rule);
    machine->offset += MIN(distance, left);
}

static enum column column_of(const struct machine *machine, u64 reg)
{
    if (reg == machine->function->common->return_register)
        return COLUMN_RETURN;
    if (reg == REGISTER_FP)
        return COLUMN_FP;
    if (reg == REGISTER_SP)
        return COLUMN_SP;
    if (reg - FIRST_OTHER_SAVED_REGISTER < OTHER_SAVED_REGISTERS)
        return COLUMN_OTHERS + (reg - FIRST_OTHER_SAVED_REGISTER);
    return reg == REGISTER_BASE ? COLUMN_BASE : COLUMN_IGNORED;
}

static void save(struct machine *machine, u64 reg, enum place place, s64 value)
{
    machine->row.columns[column_of(machine, reg)] = (struct saved){place, value};
}

static void restore(struct machine *machine, u64 reg)
{
    enum column column = column_of(machine, reg);

    machine->row.columns[column] = machine->initial.columns[column];
}

static s64 scaled(const struct machine *machine, u64 factor)
{
    return (s64)(factor * (u64)machine->function->common->data_alignment);
}

/* Compilers and linkers write two kinds: the PLT's, and a load from a register. */
static void define_cfa_by_expression(struct row *row, struct reader expression)
{
    static const u8 plt_test[] = {DW_OP_breg16, 0, DW_OP_lit15, DW_OP_and};
    static const u8 plt_sum[] = {DW_OP_ge, DW_OP_lit3, DW_OP_shl, DW_OP_plus};

    row->kind = RULE_NONE;
    row->extra = 0;
    row->cfa_register = (u64)reader_byte(&expression) - DW_OP_breg0;
    row->cfa_offset = reader_sleb(&expression);

    const u8 *rest = expression.next;

    if (reader_left(&expression) == sizeof(plt_test) + 1 + sizeof(plt_sum) &&
        memcmp(rest, plt_test, sizeof(plt_test)) == 0 &&
        memcmp(rest + sizeof(plt_test) + 1, plt_sum, sizeof(plt_sum)) == 0) {
        row->kind = RULE_PLT;
        row->extra = rest[sizeof(plt_test)] - DW_OP_lit0;
        return;
    }
    if (reader_byte(&expression) != DW_OP_deref)
        return;
    if (reader_left(&expression)) {
        if (reader_byte(&expression) != DW_OP_plus_uconst)
            return;
        row->extra = (s64)reader_uleb(&expression);
    }
    if (!reader_left(&expression) && !expression.failed)
        row->kind = RULE_INDIRECT;
}

static void save_by_expression(struct machine *machine, u64 reg, struct reader expression)
{
    bool from_fp = reader_byte(&expression) == DW_OP_breg0 + REGISTER_FP;
    s64 offset = reader_sleb(&expression);

    save(machine, reg, from_fp && !reader_left(&expression) ? PLACE_AT_FP : PLACE_UNSUPPORTED,
         offset);
}

static void define_cfa(struct row *row, u64 reg, s64 offset)
{
    row->kind = RULE_REGISTER;
    row->cfa_register = reg;
    row->cfa_offset = offset;
    row->extra = 0;
}

/* The instructions whose first operand is a register. False if `opcode` is not one. */
static bool run_on_register(struct machine *machine, u8 opcode, struct reader *code)
{
    u64 reg = reader_uleb(code);

    switch (opcode) {
    case DW_CFA_offset_extended:
        save(machine, reg, PLACE_AT_CFA, scaled(machine, reader_uleb(code)));
        return true;
    case DW_CFA_offset_extended_sf:
        save(machine, reg, PLACE_AT_CFA, scaled(machine, reader_sleb(code)));
        return true;
    case DW_CFA_GNU_negative_offset_extended:
        save(machine, reg, PLACE_AT_CFA, scaled(machine, -reader_uleb(code)));
        return true;
    case DW_CFA_restore_extended:
        restore(machine, reg);
        return true;
    case DW_CFA_undefined:
        save(machine, reg, PLACE_UNDEFINED, 0);
        return true;
    case DW_CFA_same_value:
        save(machine, reg, PLACE_SAME, 0);
        return true;
    case DW_CFA_register:
        save(machine, reg, PLACE_REGISTER, (s64)reader_uleb(code));
        return true;
    case DW_CFA_expression:
        save_by_expression(machine, reg, reader_split(code, reader_uleb(code)));
        return true;
    case DW_CFA_val_expression:
        reader_take(code, reader_uleb(code));
        save(machine, reg, PLACE_UNSUPPORTED, 0);
        return true;
    case DW_CFA_val_offset:
    case DW_CFA_val_offset_sf:
        save(machine, reg, PLACE_UNSUPPORTED, reader_sleb(code));
        return true;
    case DW_CFA_def_cfa:
        define_cfa(&machine->row, reg, (s64)reader_uleb(code));
        return true;
    case DW_CFA_def_cfa_sf:
        define_cfa(&machine->row, reg, scaled(machine, reader_sleb(code)));
        return true;
    case DW_CFA_def_cfa_register:
        define_cfa(&machine->row, reg, machine->row.cfa_offset);
        return true;
    default:
        return false;
    }
}

static bool run_instruction(struct machine *machine, struct reader *code)
{
    u64 step = machine->function->common->code_alignment;
    u8 opcode = reader_byte(code);
    u8 operand = opcode & 0x3f;

    switch (opcode & 0xc0 ? opcode & 0xc0 : opcode) {
    case DW_CFA_nop:
    case DW_CFA_AARCH64_negate_ra_state: /* a walk takes the signature off any return address */
        return true;
    case DW_CFA_advance_loc:
        advance(machine, operand * step);
        return true;
    case DW_CFA_advance_loc1:
    case DW_CFA_advance_loc2:
    case DW_CFA_advance_loc4:
        advance(machine, reader_unsigned(code, 1U << (opcode - DW_CFA_advance_loc1)) * step);
        return true;
    case DW_CFA_offset:
        save(machine, operand, PLACE_AT_CFA, scaled(machine, reader_uleb(code)));
        return true;
    case DW_CFA_restore:
        restore(machine, operand);
        return true;
    case DW_CFA_def_cfa_offset:
        machine->row.cfa_offset = (s64)reader_uleb(code);
        return true;
    case DW_CFA_def_cfa_offset_sf:
        machine->row.cfa_offset = scaled(machine, reader_sleb(code));
        return true;
    case DW_CFA_def_cfa_expression:
        define_cfa_by_expression(&machine->row, reader_split(code, reader_uleb(code)));
        return true;
    case DW_CFA_remember_state:
        if (machine->remembered_count == MAX_REMEMBERED)
            return false;
        machine->remembered[machine->remembered_count++] = machine->row;
        return true;
    case DW_CFA_restore_state:
        if (!machine->remembered_count)
            return false;
        machine->row = machine->remembered[--machine->remembered_count];
        return true;
    case DW_CFA_GNU_args_size:
        reader_uleb(code);
        return true;
    default:
        return run_on_register(machine, opcode, code);
    }
}

static bool run(struct machine *machine, struct reader code)
{
    while (reader_left(&code))
        if (!run_instruction(machine, &code))
            return false;
    return !code.failed;
}

void cfi_run(const struct cfi_function *function, cfi_row_fn *emit, void *context)
{
    struct row remembered[MAX_REMEMBERED];
    struct machine machine = {
        .function = function, .emit = emit, .context = context, .remembered = remembered};

    if (function->common->is_signal) {
        emit(context, 0, &(struct unwind_rule){.kind = RULE_SIGNAL});
        return;
    }

    bool understood = run(&machine, function->common->instructions);

    machine.initial = machine.row;
    if (!understood ||
        !run(&machine, reader_over(function->instructions, function->instructions_size)))
        machine.row = (struct row){0};
    advance(&machine, function->size);
}
