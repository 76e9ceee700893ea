/* Usage: odd_code MODE [FILE OFFSET]. Runs code that lies in, or is called in, an unusual way. */
#include "workload.h"

#include <fcntl.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#define PAGE 4096UL
#define TURNS 400000000UL

/* Each spins for as many turns as its argument says. */
void keeps_frame_in_r12(unsigned long turns), has_false_frame(unsigned long turns);
void has_no_size(unsigned long turns), hides_its_stack(unsigned long turns);
void (*after_no_size(void))(unsigned long);

__asm__(".text\n"
        ".type keeps_frame_in_r12, @function\n"
        "keeps_frame_in_r12: .cfi_startproc\n"
        "push %r12; .cfi_def_cfa_offset 16; .cfi_offset %r12, -16\n"
        "mov %rsp, %r12; .cfi_def_cfa_register %r12\n"
        "and $-256, %rsp; call clobbers_r12\n"
        "mov %r12, %rsp; pop %r12; .cfi_def_cfa %rsp, 8; ret\n"
        ".cfi_endproc; .size keeps_frame_in_r12, . - keeps_frame_in_r12\n"

        ".type clobbers_r12, @function\n"
        "clobbers_r12: .cfi_startproc\n"
        "push %r12; .cfi_def_cfa_offset 16; .cfi_offset %r12, -16\n"
        "mov %rdi, %r12; 1: dec %r12; jnz 1b\n"
        "pop %r12; .cfi_def_cfa_offset 8; ret\n"
        ".cfi_endproc; .size clobbers_r12, . - clobbers_r12\n"

        /* No rule can be derived, so the frame pointer is followed, which is its caller's. */
        ".type has_false_frame, @function\n"
        "has_false_frame: sub %rdi, %rdx; xchg %rsp, %rax; xchg %rsp, %rax\n"
        "1: dec %rdi; jnz 1b; ret\n"
        ".size has_false_frame, . - has_false_frame\n"

        ".type hides_its_stack, @function\n"
        "hides_its_stack: push %rbp; mov %rsp, %rbp; not %rbp; and $-64, %rsp\n"
        "1: dec %rdi; jnz 1b\n"
        "not %rbp; mov %rbp, %rsp; pop %rbp; ret\n"
        ".size hides_its_stack, . - hides_its_stack\n"

        ".type has_no_size, @function\n"
        "has_no_size: dec %rdi; jnz has_no_size; lea 3f(%rip), %rax; jmp *%rax; 3: ret\n"
        "2: dec %rdi; jnz 2b; ret\n"
        "after_no_size: lea 2b(%rip), %rax; ret\n");

KEEP static void skipped(void)
{
    __asm__ volatile("" : : "r"(__builtin_frame_address(0))); /* so that it has a frame pointer */
    has_false_frame(TURNS);
    NO_TAIL_CALL();
}

KEEP static void in_fiber(void)
{
    burn(0.15);
}

static void run_fiber(void)
{
    static char stack[1 << 16];
    ucontext_t fiber, caller;

    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof(stack)};
    fiber.uc_link = &caller;
    makecontext(&fiber, in_fiber, 0);
    swapcontext(&caller, &fiber);
}

KEEP __attribute__((aligned(PAGE), section(".text.moved"))) static void moved(void)
{
    burn(0.15);
    __asm__ volatile("jmp 1f; .fill 2 * 4096, 1, 0xcc; 1:");
}

/* Replaces code with an anonymous copy, as programs do that put their code on huge pages. */
static void move_code(void)
{
    void *copy = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    memcpy(copy, (const void *)moved, PAGE);
    mprotect(copy, PAGE, PROT_READ | PROT_EXEC);
    mremap(copy, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, moved);
}

/* It is written through one mapping and run through another, as .NET and Erlang do. */
static void (*compile_to_memfd(void))(unsigned long)
{
    /* push %rbp; mov %rsp, %rbp; 1: dec %rdi; jnz 1b; pop %rbp; ret */
    static const uint8_t code[] = {0x55, 0x48, 0x89, 0xe5, 0x48, 0xff,
                                   0xcf, 0x75, 0xfb, 0x5d, 0xc3};
    int fd = memfd_create("code", 0);
    char path[64];

    if (ftruncate(fd, PAGE))
        exit(1);
    memcpy(mmap(NULL, PAGE, PROT_WRITE, MAP_SHARED, fd, 0), code, sizeof(code));

    void *function = mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_SHARED, fd, 0);

    snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());

    FILE *map = fopen(path, "w");

    fprintf(map, "%lx %zx compiled\n", (uintptr_t)function, sizeof(code));
    fclose(map);
    return function;
}

/* The function must lie in one page, and refer to nothing outside it. */
static void (*map_from_archive(const char *path, unsigned long offset))(unsigned long)
{
    char *page = mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, open(path, O_RDONLY),
                      (off_t)(offset & -PAGE));

    return (void *)(page + offset % PAGE);
}

int main(int count, char **words)
{
    const char *mode = words[1];
    void (*function)(unsigned long) = NULL;

    wait_for_start();
    if (!strcmp(mode, "moved"))
        move_code(), moved();
    else if (!strcmp(mode, "fiber"))
        run_fiber();
    else if (!strcmp(mode, "false-frame"))
        skipped();
    else if (!strcmp(mode, "r12"))
        function = keeps_frame_in_r12;
    else if (!strcmp(mode, "hidden-stack"))
        function = hides_its_stack;
    else if (!strcmp(mode, "no-size"))
        has_no_size(TURNS), function = after_no_size();
    else if (!strcmp(mode, "memfd"))
        function = compile_to_memfd();
    else if (count == 4)
        function = map_from_archive(words[2], strtoul(words[3], NULL, 0));
    if (function)
        function(TURNS);
    return 0;
}
