#include "kernel/cost.h"

__asm__(".pushsection .text\n"
        ".balign 4\n"
        ".globl emulated_instruction, stepped_instruction\n"
        "emulated_instruction: ret\n"
        "stepped_instruction: mov x9, x9; ret\n"
        ".popsection");
