/* The kernel's tallies only grow. For a recording in periods, this knows how much of each the
 * earlier periods have had. It goes by the key of the stack, so both banks count together. */
#pragma once

#include "base/table.h"
#include "memory_events.h"

struct tally_account {
    u64 seen[TALLY_COUNT];     /* in this reading, so far */
    u64 reported[TALLY_COUNT]; /* less what has been removed from the kernel since */
    u64 deferred_in;           /* the number of a reading, or 0 */
    u8 idle_sweeps;
};

struct tally_book {
    struct table accounts;
    u64 reading;
    bool is_last_reading;
};

void tally_book_begin_reading(struct tally_book *book);

/* Null if the stack is still on its way in the ring buffer; the next period then has it all. */
struct tally_account *tally_book_open(struct tally_book *book, u64 key, bool has_stack);

/* Notes an amount that was read, and returns the part of it that is new. */
u64 tally_account_add(struct tally_account *account, enum tally_value value, u64 amount);

/* The last reading has been reported. */
void tally_book_end_period(struct tally_book *book);

/* For a tally that is to leave the kernel. False if it has not been reported yet, and must stay. */
bool tally_book_remove(struct tally_book *book, u64 key, const struct tally *tally);

void tally_book_sweep(struct tally_book *book);
