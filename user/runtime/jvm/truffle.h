/* What the files that read Truffle share. */
#pragma once

#include "runtime/jvm/jvm.h"
#include "runtime/truffle.h"

/* The fields that lead from a context to its id. */
#define TRUFFLE_HOST "hostContextImpl"
#define TRUFFLE_CACHE "adapterCache"
#define TRUFFLE_CACHE_HASH "hashCodeForCache"

struct truffle_notes {
    struct jvm jvm;
    u8 finds_contexts; /* at a tick */
    u64 engine_class;
    u64 next_walk;
    u64 short_walks;
    u64 dropped_walks;
    u64 strays;
};

_Static_assert(sizeof(struct truffle_notes) <= sizeof(((struct runtime_instance *)0)->notes),
               "too large");

/* What a Java method is to the guests. `name` includes its class. */
enum function_role truffle_role_of(struct java java, u64 class, const char *name);

/* Always gives the function a role. It has no name if the target cannot be read. */
void truffle_read_target(struct java java, u64 target, struct script_function *function);

/* For a String or a TruffleString. Appends, and returns false if it is neither. */
bool truffle_read_text(struct java java, u64 object, struct buffer *to);
void truffle_read_source(struct java java, u64 source, struct buffer *to);

#define GRAALPY_OPCODES "com.oracle.graal.python.compiler.OpCodes"

/* Given that class, which may be 0, this spares the first function a search for it. */
void graalpy_read_instructions(struct java java, u64 class);

/* Returns false if the root node is not Python's. */
bool graalpy_read_root(struct java java, u64 root, struct script_function *function);

/* The slot of a call's frame that has its bytecode's index, or -1 if none has. */
s32 graalpy_position_slot(struct java java, u64 target);

void truffle_read_statistics(struct runtime_instance *instance, const struct memory *memory,
                             const struct reading_sink *sink);
