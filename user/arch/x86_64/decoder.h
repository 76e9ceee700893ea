/* Zydis, on the bytes of a file. */
#pragma once

#include "arch.h"
#include "binary/elf_file.h"

#include <Zydis/Zydis.h>

static inline bool decode_at(const struct elf_file *file, u32 offset,
                             ZydisDecodedInstruction *decoded, ZydisDecodedOperand *operands)
{
    ZydisDecoder decoder;

    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    return offset < file->size &&
           ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, file->image + offset, file->size - offset,
                                               decoded, operands));
}

/* -1 unless it is a general register, or part of one. */
static inline int register_number(ZydisRegister reg)
{
    static const u8 numbers[REGISTER_COUNT] = {0, 2, 1,  3,  7,  6,  4,  5,
                                               8, 9, 10, 11, 12, 13, 14, 15};
    ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg);

    return ZydisRegisterGetClass(whole) == ZYDIS_REGCLASS_GPR64
               ? numbers[ZydisRegisterGetId(whole) % REGISTER_COUNT]
               : -1;
}

static inline int register_of(const ZydisDecodedOperand *operand)
{
    return operand->type == ZYDIS_OPERAND_TYPE_REGISTER ? register_number(operand->reg.value) : -1;
}
