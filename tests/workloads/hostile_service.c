/* The hostile names, in a program that stays until it gets another line. */
#define main use_hostile_names
#include "hostile_names.c" /* NOLINT(bugprone-suspicious-include) */
#undef main

int main(void)
{
    use_hostile_names();
    puts("done");
    fflush(stdout);
    getchar();
    return 0;
}
