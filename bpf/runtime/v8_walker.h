/* What the parts of V8's walker share. */
#pragma once

#include "arch_runtimes.h"
#include "runtime/v8.h"
#include "walk/script.h"

struct walker {
    u64 time; /* of the sample that the rest is for */
    u64 isolate;
    u64 worker; /* the address of its word that has the isolate; 0 in the main thread */
    u64 serial;
    u64 epoch;
    u64 code_start, code_size;
    u64 builtins;
    u64 entry;                /* where the search among the isolates is */
    u64 guessed_pc;           /* what is taken for the return address of a builtin with no frame */
    u64 caller_pc, caller_sp; /* of code that has no frame */
    u64 live_frame;           /* the interpreted frame whose position is in a register */
    u64 live_position;
};

DEFINE_WALKER_TYPES(struct walker, struct v8_config)

#define peek_field(capture, object, offset) peek(capture, (object)-1 + (offset))

/* An object's instance type, or 0 if the word is no object. Once the collector has moved an object,
 * its map word leads to the copy. */
u64 v8_type_of(struct capture *capture, u64 word);

/* Tries the next of Node's isolates. Returns 1 to end the search. */
int v8_try_isolate(struct capture *capture, const struct v8_config *config);

/* The first returns 1 if a search is needed. The second returns 0 if the thread has no isolate. */
int v8_recall_isolate(struct capture *capture, const struct v8_config *config);
int v8_read_isolate(struct capture *capture, const struct v8_config *config);

/* Whether a call from a function, interpreted or compiled, returns there. */
int v8_returns_to_function(struct capture *capture, const struct v8_config *config, u64 word);

/* Each architecture has these. They return 1 once they have noted the caller. The first goes by the
 * innermost instruction. The second is for a builtin that runs in a function's frame, and looks
 * where a call leaves its return address. */
int v8_find_frameless_return(struct capture *capture, const struct v8_config *config,
                             int is_builtin);
int v8_find_plain_return(struct capture *capture, const struct v8_config *config);

SHARED_INLINE int v8_note_caller(struct capture *capture, u64 pc, u64 sp)
{
    walker_of(capture)->caller_pc = pc;
    walker_of(capture)->caller_sp = sp;
    return 1;
}

/* Puts the function of the frame at `fp` in the cursor's facts. Returns 0 if it has no script. */
int v8_note_function(struct capture *capture, const struct v8_config *config, u64 fp);

/* These name the last native frame. `fp` is 0 if its frame is not built. The last returns 0 for a
 * copy of the interpreter, which --interpreted-frames-native-stack makes for each function. */
int v8_name_builtin(struct capture *capture, u64 offset);
int v8_name_interpreted(struct capture *capture, const struct v8_config *config, u64 fp);
int v8_name_function(struct capture *capture, const struct v8_config *config, u64 fp);
int v8_name_compiled(struct capture *capture, const struct v8_config *config, u64 fp);
