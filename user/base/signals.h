/* Ctrl-C, SIGTERM and a hang-up end a recording, not the tracer. */
#pragma once

#include <stdbool.h>

/* Blocks those signals. Returns a descriptor that polls readable while one is pending, or logs a
 * failure and returns a negative errno. */
int signals_catch(void);

bool signals_ask_to_end(void);

/* For once the recording has ended. Ctrl-C has then done its work, and only the next one asks to
 * end the tracer. The other signals go on asking. */
void signals_forget_interrupt(void);

/* Waits for `events` on `fd`, or if that is -1 for the time to pass. Returns false if a signal asks
 * to end first. A negative time is no limit. */
bool signals_wait(int fd, short events, int timeout_ms);
