#include "kernel/cost.h"

__asm__(".pushsection .text\n"
        ".globl emulated_instruction, stepped_instruction\n"
        "emulated_instruction: push %rbx; pop %rbx; ret\n"
        "stepped_instruction: ret\n"
        ".popsection");
