/* jit [SECONDS]: generates 40 functions, one after another at the same address, and lists each in a
 * perf map. Each runs for so long. */
#include "workload.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* push %rbp; mov %rsp, %rbp; call *%rdi; pop %rbp; ret */
static const unsigned char calls_argument[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};

static double seconds = 0.01;

KEEP static void work(void)
{
    burn(seconds);
}

int main(int count, char **arguments)
{
    void *code =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char path[64];

    snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());

    FILE *map = fopen(path, "w");

    if (!map || code == MAP_FAILED)
        return 1;
    if (count > 1)
        seconds = strtod(arguments[1], NULL);
    memcpy(code, calls_argument, sizeof(calls_argument));
    wait_for_start();
    fputs("this is no entry\n", map);
    for (int number = 0; number < 40; number++) {
        fprintf(map, "%lx %zx made %02d\n", (unsigned long)code, sizeof(calls_argument), number);
        fflush(map);
        ((void (*)(void (*)(void)))code)(work);
    }
    return unlink(path);
}
