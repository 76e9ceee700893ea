/* Changes its mappings in the way that its first argument names, and prints /proc's totals. */
#include "workload.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define PAGE ((long)getpagesize())
#define MIB (1L << 20)
#define THREADS 4
#define ARENA_PAGES 4096
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)
#define READ_WRITE (PROT_READ | PROT_WRITE)

/* Far from where the kernel places mappings, so that the threads can do as they like with it. */
static char *const arena = (char *)0x200000000000;
static long calls_each;
static int own_file, segment;

static void print_totals(void)
{
    static char text[1 << 22];
    unsigned long reserved = 0, committed = 0;
    int fd = open("/proc/self/maps", O_RDONLY);
    char *end = text;

    for (long size; (size = read(fd, end, text + sizeof(text) - 1 - end)) > 0;)
        end += size;
    *end = '\0';
    for (char *line = text; *line; line = strchr(line, '\n') + 1) {
        unsigned long start = strtoul(line, &line, 16), size = strtoul(line + 1, &line, 16) - start;

        size = (long)start < 0 ? 0 : size; /* [vsyscall] is not the process's */
        reserved += size;
        committed += strncmp(line, " ---", 4) ? size : 0;
    }
    printf("{\"pid\": %d, \"reserved\": %lu, \"committed\": %lu}\n", getpid(), reserved, committed);
    fflush(stdout);
}

static void *call_at_random(void *argument)
{
    static const int accesses[] = {PROT_NONE, PROT_READ, READ_WRITE, PROT_READ | PROT_EXEC};
    unsigned seed = (uintptr_t)argument;
    char *own = NULL;
    long own_size = 0;

    for (long i = 0; i < calls_each; i++) {
        char *at = arena + rand_r(&seed) % ARENA_PAGES * PAGE;
        char *other = arena + rand_r(&seed) % ARENA_PAGES * PAGE;
        long size = rand_r(&seed) % (32 * PAGE), other_size = 1 + rand_r(&seed) % (32 * PAGE);
        int access = accesses[rand_r(&seed) % 4], choice = rand_r(&seed) % 20;

        if (choice < 5) {
            (void)mmap(at, size, access, ANONYMOUS | MAP_FIXED, -1, 0);
        } else if (choice == 5) {
            (void)mmap(at, size, access, MAP_PRIVATE | MAP_FIXED, i % 8 ? own_file : -1, 0);
        } else if (choice == 6) {
            (void)mmap(at, size, access, MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
        } else if (choice < 10) {
            munmap(at + (i % 16 == 0), size);
        } else if (choice < 14) {
            mprotect(at, size, access);
        } else if (choice == 14) {
            (void)mremap(at, size, other_size, 0);
        } else if (choice == 15) {
            (void)mremap(at, PAGE, other_size, MREMAP_MAYMOVE | MREMAP_FIXED, other);
        } else if (choice == 16) {
            shmdt(shmat(segment, NULL, 0));
        } else if (!own) { /* the kernel gives these addresses to one thread after another */
            own = mmap(NULL, own_size = other_size, access, ANONYMOUS, -1, 0);
        } else if (choice == 17) {
            own = mremap(own, own_size, other_size, MREMAP_MAYMOVE);
            own_size = other_size;
        } else {
            munmap(own, own_size);
            own = NULL;
        }
    }
    /* The other threads may yet replace all else that this one has mapped. */
    (void)mmap(NULL, PAGE, PROT_READ, ANONYMOUS, -1, 0);
    return NULL;
}

static void run_random(unsigned seed)
{
    pthread_t threads[THREADS];

    for (uintptr_t i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, call_at_random, (void *)(seed * 100UL + i));
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

/* Moves pages of two kinds among their places until there is input. The totals never change. */
static void run_shuffle(void)
{
    const int places = 64;
    unsigned seed = 1;
    char *vacant = arena;

    for (int i = 1; i < places; i++)
        (void)mmap(arena + 2 * PAGE * i, PAGE, i % 2 ? PROT_READ : PROT_NONE, ANONYMOUS | MAP_FIXED,
                   -1, 0);
    while (!poll(&(struct pollfd){.events = POLLIN}, 1, 0)) {
        char *from = arena + rand_r(&seed) % places * PAGE * 2;

        if (mremap(from, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, vacant) != MAP_FAILED)
            vacant = from;
    }
    getchar();
}

static KEEP char *map(char *at, long size, int access, int flags, int fd)
{
    char *result = mmap(at, size, access, flags, fd, 0);

    if (result == MAP_FAILED)
        abort();
    return result;
}

#define STEP(name, ...)                                                                            \
    static KEEP void name(void)                                                                    \
    {                                                                                              \
        __VA_ARGS__;                                                                               \
        NO_TAIL_CALL();                                                                            \
    }

static char *reservation, *spike;

static KEEP void recurse(int depth) /* NOLINT(misc-no-recursion) */
{
    volatile char frame[4096];

    frame[0] = 1;
    if (depth)
        recurse(depth - 1);
    frame[1] = frame[0];
}

STEP(reserve, reservation = map(NULL, 1024 * MIB, PROT_NONE, ANONYMOUS | MAP_NORESERVE, -1))
STEP(commit_by_mmap, map(reservation, 64 * MIB, READ_WRITE, ANONYMOUS | MAP_FIXED, -1))
STEP(commit_by_mprotect, mprotect(reservation + 32 * MIB, 48 * MIB, READ_WRITE))
STEP(uncommit, map(reservation, 4 * MIB, PROT_NONE, ANONYMOUS | MAP_FIXED, -1))
STEP(unmap_a_part, munmap(reservation + 1000 * MIB, 24 * MIB))
STEP(make_spike, spike = map(NULL, 300 * MIB, READ_WRITE, ANONYMOUS, -1))
STEP(fail, (void)mmap(NULL, 1L << 60, READ_WRITE, ANONYMOUS, -1, 0))
STEP(grow_heap, sbrk(5 * MIB), sbrk(-2 * MIB))
STEP(grow_stack, recurse(512))
STEP(map_file, map(NULL, 3 * MIB, PROT_READ, MAP_PRIVATE, own_file))
STEP(map_shared, memset(map(NULL, 6 * MIB, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1), 1, 2 * MIB))
STEP(map_stack, map(NULL, 7 * MIB, READ_WRITE, ANONYMOUS | MAP_STACK, -1))
STEP(compile, mprotect(map(NULL, MIB, READ_WRITE, ANONYMOUS, -1), MIB, PROT_READ | PROT_EXEC))
STEP(attach_segment, shmat(segment, NULL, 0))
STEP(name_mapping, prctl(PR_SET_VMA, PR_SET_VMA_ANON_NAME,
                         map(NULL, 9 * MIB, READ_WRITE, ANONYMOUS, -1), 9 * MIB, "object space"))

static void run_steps(void)
{
    reserve(), commit_by_mmap(), commit_by_mprotect(), make_spike();
    munmap(spike, 300 * MIB);
    uncommit(), unmap_a_part(), fail(), grow_heap(), grow_stack(), map_file(), map_shared();
    map_stack(), compile(), attach_segment(), name_mapping();
}

static void *sleep_for_ever(void *unused)
{
    pause();
    return unused;
}

/* The child outlives the recording, which ends with the parent. */
static void run_fork(void)
{
    int done[2];

    reserve();
    if (pipe(done) || !fork()) {
        commit_by_mmap();
        print_totals();
        close(done[1]);
        getchar();
        _exit(0);
    }
    close(done[1]);
    if (read(done[0], done, 1))
        abort();
}

int main(int count, char **arguments)
{
    const char *mode = count > 1 ? arguments[1] : "";
    unsigned long context = 0;
    pthread_t sleeper;

    own_file = open("/proc/self/exe", O_RDONLY);
    segment = shmget(IPC_PRIVATE, 2 * MIB, 0600);
    shmat(segment, NULL, 0);
    shmctl(segment, IPC_RMID, NULL);
    pthread_create(&sleeper, NULL, sleep_for_ever, NULL);
    wait_for_start();
    if (!strcmp(mode, "random")) {
        calls_each = strtol(arguments[3], NULL, 10) / THREADS;
        run_random(strtol(arguments[2], NULL, 10));
    } else if (!strcmp(mode, "shuffle")) {
        run_shuffle();
    } else if (!strcmp(mode, "fork")) {
        run_fork();
    } else if (!strcmp(mode, "unfollowed")) { /* maps its ring by a call that is not followed */
        syscall(SYS_io_setup, 128, &context);
    } else {
        run_steps();
    }
    print_totals();
    if (getenv("STAY"))
        getchar();
    _exit(0);
}
