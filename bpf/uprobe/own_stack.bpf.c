#include "uprobe/own_stack.h"

#define SMALLEST_PRIVATE_FRAME 64

/* A thread's kernel stack ends with its saved registers. */
GLOBAL int frames_are_on_own_stack(void)
{
    struct task_struct *task = bpf_get_current_task_btf();
    const void *pointers[] = {NULL, (const void *)bpf_task_pt_regs(task)};
    u64 numbers[SMALLEST_PRIVATE_FRAME / sizeof(u64)] = {0};

    /* Through a copy, which the verifier no longer takes for pointers. */
    pointers[0] = numbers;
    bpf_probe_read_kernel(numbers, sizeof(pointers), pointers);
    return numbers[0] > (u64)BPF_CORE_READ(task, stack) && numbers[0] < numbers[1];
}
