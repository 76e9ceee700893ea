/* Functions that end in every way that a compiler or a programmer finds, and one with data in it.
 */
#include "workload.h"

#include <unistd.h>

long conditional_tail(long), loops_to_start(long), with_data(void), in_table(long);

KEEP long target(long value)
{
    return value + 1;
}

__asm__(".text\n"
        ".type conditional_tail, @function\n"
        "conditional_tail: cmp $5, %rdi; jl target; xor %eax, %eax; ret\n"
        ".size conditional_tail, . - conditional_tail\n"
        ".type loops_to_start, @function\n"
        "loops_to_start: dec %rdi; jg loops_to_start; mov %rdi, %rax; ret\n"
        ".size loops_to_start, . - loops_to_start\n"
        ".type with_data, @function\n"
        "with_data: mov 1f(%rip), %rax; ret; 1: .quad 0xc3c3c3c3c3c3c3c3\n"
        ".size with_data, . - with_data\n");

KEEP long direct_tail(long value)
{
    return target(value * 3);
}

KEEP long indirect_tail(long (*next)(long), long value)
{
    return next(value);
}

KEEP long in_table(long value)
{
    switch (value) {
    case 0:
        return value * 7 + 1;
    case 1:
        return value ^ 99;
    case 2:
        return value << 9;
    case 3:
        return value - 40;
    case 4:
        return value * value;
    case 5:
        return -value;
    default:
        return 0;
    }
}

KEEP __attribute__((cold)) long rarely(long value)
{
    return value - 1;
}

KEEP long with_cold_part(long value)
{
    return value == 3 ? rarely(value) * 2 : target(value) + 2;
}

KEEP void nap(long microseconds)
{
    usleep(microseconds);
    NO_TAIL_CALL();
}

KEEP void naps(double *seconds)
{
    for (int i = 0; i < 21; i++) {
        seconds[i] = monotonic_seconds();
        nap(i == 7 ? 100000 : 10000);
        seconds[i] = monotonic_seconds() - seconds[i];
    }
}

int main(void)
{
    double seconds[21];
    long sum = 0;

    wait_for_start();
    for (long i = 0; i < 10; i++)
        sum += conditional_tail(i) + loops_to_start(i) + direct_tail(i) + indirect_tail(target, i) +
               in_table(i) + with_cold_part(i) + (with_data() & 255);
    naps(seconds);
    printf("{\"sum\": %ld, \"naps\": [%f", sum, seconds[0]);
    for (int i = 1; i < 21; i++)
        printf(", %f", seconds[i]);
    puts("]}");
    return 0;
}
