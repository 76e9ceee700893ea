/* Usage: spotter PID STOPS tables|frame-pointers
 *
 * Stops a busy thread at random moments, walks it, and prints a line for each stop: a verdict, and
 * the frames from the leaf on.
 *
 * With "tables" the oracle is elfutils' unwinder, as in eu-stack. Where that has no tables, the
 * thread is let run until it returns, which it must do to the place and stack that the walk gave.
 * With "frame-pointers" it is the chain of those, as in Go's own fast tracebacks. */
#include "stack/guesses.h"
#include "tracee.h"

#include <elfutils/libdwfl.h>
#include <unistd.h>

#define LONGEST_PAUSE_US 1000
#define RETURN_TIMEOUT_SECONDS 1
#define CHECKED_RETURNS 3
#define BREAKPOINT_ADDRESS offsetof(struct user, u_debugreg[0])
#define BREAKPOINT_CONTROL offsetof(struct user, u_debugreg[7])

struct addresses {
    ARRAY(u64) all; /* each is inside the instruction that was running, or that made the call */
    bool lacks_tables;
};

static struct tracee tracee;
static Dwfl *oracle;

static pid_t busy_thread(pid_t pid)
{
    for (;; usleep(100)) {
        SCOPED struct pids threads = process_threads(pid);
        SCOPED struct buffer stat = {0};

        if (!threads.all.count)
            errx(1, "the process has ended");

        pid_t tid = threads.all.items[random() % threads.all.count];

        process_read_entry(&stat, tid, "stat");
        if (strstr(buffer_text(&stat), ") R "))
            return tid;
    }
}

static bool has_tables(u64 address)
{
    Dwarf_Addr bias;
    Dwarf_CFI *tables = dwfl_module_eh_cfi(dwfl_addrmodule(oracle, address), &bias);
    Dwarf_Frame *frame = NULL;
    bool is_found = tables && !dwarf_cfi_addrframe(tables, address - bias, &frame);

    free(frame);
    return is_found;
}

static int add_frame(Dwfl_Frame *frame, void *context)
{
    struct addresses *found = context;
    Dwarf_Addr pc = 0;
    bool is_exact = false;

    dwfl_frame_pc(frame, &pc, &is_exact);
    array_push(&found->all, pc - !is_exact);
    found->lacks_tables = !has_tables(pc - !is_exact);
    return found->lacks_tables ? DWARF_CB_ABORT : DWARF_CB_OK;
}

static const struct module *module_of(const struct frame *frame)
{
    array_for_each (module, &tracee.process->modules)
        if (module->file && module->file->key == frame->object &&
            frame->offset - module->mapping.offset < module->mapping.end - module->mapping.start)
            return module;
    return NULL;
}

static u64 address_of(const struct frame *frame)
{
    const struct module *module = module_of(frame);

    return module ? module->mapping.start + frame->offset - module->mapping.offset : frame->object;
}

static void interrupt_thread(int signal __attribute__((unused)))
{
    /* NOLINTNEXTLINE(bugprone-signal-handler): it is a plain system call */
    ptrace(PTRACE_INTERRUPT, tracee.thread.key.tid, NULL, NULL);
}

static bool returns_to(const struct frame *caller)
{
    pid_t tid = (pid_t)tracee.thread.key.tid;
    u64 pc = address_of(caller) + 1;
    long pending = 0;

    if (ptrace(PTRACE_POKEUSER, tid, BREAKPOINT_ADDRESS, pc) ||
        ptrace(PTRACE_POKEUSER, tid, BREAKPOINT_CONTROL, 1))
        err(1, "a breakpoint");
    signal(SIGALRM, interrupt_thread);
    alarm(RETURN_TIMEOUT_SECONDS);
    /* A deeper call may return to the same place first. */
    do {
        ptrace(PTRACE_CONT, tid, NULL, pending);
        pending = tracee_await_stop(&tracee);
    } while (pending || (tracee.regs.rip == pc && tracee.regs.rsp < caller->stack_address));
    alarm(0);
    ptrace(PTRACE_POKEUSER, tid, BREAKPOINT_CONTROL, 0);
    return tracee.regs.rip == pc && tracee.regs.rsp == caller->stack_address;
}

static const char *judge_by_tables(const struct walk *walk)
{
    for (size_t returns = 0, first = 0; returns < CHECKED_RETURNS; returns++) {
        SCOPED struct addresses found = {0};

        dwfl_getthread_frames(oracle, (pid_t)tracee.thread.key.tid, add_frame, &found);
        /* After a return, the first is just past its call. */
        for (size_t i = !!returns; i < found.all.count; i++)
            if (first + i >= walk->count ||
                found.all.items[i] != address_of(&walk->frames[first + i]))
                return "wrong";
        first += found.all.count;
        if (first == walk->count || !found.lacks_tables)
            return first != walk->count ? "wrong" : returns ? "returned" : "agreed";
        /* A program's main loop never returns. */
        if (!returns_to(&walk->frames[first]))
            return tracee.regs.rsp < walk->frames[first].stack_address ? "unproven" : "wrong";
    }
    return "returned";
}

static const struct unwind_rule *rule_of(const struct frame *frame)
{
    return files_rule(&tracee.model.files, frame->object, frame->offset);
}

static bool has_frame_pointer(const struct frame *frame)
{
    const struct unwind_rule *rule = rule_of(frame);

    return rule->kind == RULE_REGISTER && (rule->flags & RULE_FP_SAVED);
}

/* The chain passes over the caller of a function that has no frame, and one that was interrupted
 * may not have joined it yet. */
static const char *judge_by_frame_pointers(const struct walk *walk)
{
    u64 fp = tracee.regs.rbp;
    bool is_past_morestack = false;

    /* Around a call to duffzero or duffcopy, Go adds a link below the stack that is no frame's. */
    if (fp + 16 == tracee.regs.rsp)
        fp = memory_word(&tracee.world.memory, fp);
    for (size_t i = 1; i < walk->count; i++) {
        const struct frame *callee = &walk->frames[i - 1];

        /* In newer Go the chain ends at morestack, so the goroutine's is taken up after that. */
        if (rule_of(callee)->kind == RULE_GOROUTINE && !rule_of(callee)->cfa_offset) {
            is_past_morestack = true;
        } else if (is_past_morestack && has_frame_pointer(callee)) {
            is_past_morestack = false;
            fp = walk->frames[i].stack_address - 16;
        }

        u64 chained = memory_word(&tracee.world.memory, fp + 8);
        bool was_interrupted = i == 1 || (callee[-1].flags & FRAME_SIGNAL);

        /* A link in the caller's frame is not the callee's, though recursion makes it match. */
        if (was_interrupted && fp >= walk->frames[i].stack_address)
            continue;
        if (chained == address_of(&walk->frames[i]) + !(callee->flags & FRAME_SIGNAL) ||
            chained == address_of(&walk->frames[i]))
            fp = memory_word(&tracee.world.memory, fp);
        else if (!was_interrupted && has_frame_pointer(callee))
            return "wrong";
    }
    return "agreed";
}

static void open_oracle(pid_t pid)
{
    static const Dwfl_Callbacks callbacks = {.find_elf = dwfl_linux_proc_find_elf,
                                             .find_debuginfo = dwfl_build_id_find_debuginfo};

    oracle = dwfl_begin(&callbacks);
    if (dwfl_linux_proc_report(oracle, pid) || dwfl_report_end(oracle, NULL, NULL) ||
        dwfl_linux_proc_attach(oracle, pid, true))
        errx(1, "%s", dwfl_errmsg(-1));
}

int main(int count, char **words)
{
    static struct frame frames[MAX_NATIVE_FRAMES];

    if (count != 4)
        errx(2, "usage: spotter PID STOPS tables|frame-pointers");

    pid_t pid = (pid_t)strtol(words[1], NULL, 10);

    tracee_open(&tracee, pid);
    open_oracle(pid);
    for (long left = strtol(words[2], NULL, 10); left; left--) {
        long pending = tracee_stop(&tracee, busy_thread(pid));
        const struct sample_record *sample = tracee_walk(&tracee);
        struct walk walk = {memcpy(frames, sample + 1, sample->native_count * sizeof(*frames)),
                            sample->native_count, sample->native_status};

        guesses_check(&tracee.model.files, &walk);
        printf("%s", walk.status != WALK_COMPLETE  ? "cut"
                     : !strcmp(words[3], "tables") ? judge_by_tables(&walk)
                                                   : judge_by_frame_pointers(&walk));
        for (const struct frame *frame = frames; frame < frames + walk.count; frame++)
            printf(" %s+0x%x", module_of(frame) ? basename(module_of(frame)->mapping.path) : "",
                   frame->offset);
        putchar('\n');
        ptrace(PTRACE_DETACH, tracee.thread.key.tid, NULL, pending);
        usleep(random() % LONGEST_PAUSE_US);
    }
    return 0;
}
