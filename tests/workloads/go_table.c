/* The least that looks like Go's table, and some code without one, for a fuzzer to start from. It
 * is never run. */
__asm__(".section .go.buildinfo, \"a\"; .zero 32; .byte 6; .ascii \"go1.22\"\n"
        ".text; text: sub $8, %rsp; mov %fs:-8, %rax; mov %rax, %rsp; add $8, %rsp; ret; end:\n"
        ".section .gopclntab, \"a\"; .balign 8\n"
        "table: .long 0xfffffff1, 0x08010000; .quad 1, 1, 0\n"
        ".quad names - table, units - table, names - table, steps - table, functions - table\n"
        "names: .asciz \"runtime.systemstack\"\n"
        "steps: .byte 0, 2, 4, 16, 16, 15, 1, 0; .balign 4\n"
        "units: .long 0, 0, 0, 0, 0, 0, 0, 0, 0, 0\n"
        "functions: .long 0, 12, end - text\n"
        ".long 0, 0, 0, 0, 1, 1, 1, 3, 0, 1, 0x04000200, 0, 0, 1, 0, 0, 0, 0\n"
        ".section .noptrdata, \"aw\"; .quad table, names; .zero 160; .quad text; .zero 136; .quad "
        "units\n"
        ".text");

int calls(int (*function)(int), int number)
{
    int room[number + 1];

    room[number] = number;
    switch (function(number)) {
    case 0:
        return function(room[number]);
    case 1:
        return calls(function, 3) + 1;
    case 2:
        return 7;
    case 3:
        return function(1) * function(2);
    case 4:
        __builtin_trap();
    default:
        return number;
    }
}
