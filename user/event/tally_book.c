#include "event/tally_book.h"

#include "model/idle.h"

void tally_book_begin_reading(struct tally_book *book)
{
    book->reading++;
    for (EACH_ID(id, &book->accounts)) {
        struct tally_account *account = table_value(&book->accounts, id);

        memset(account->seen, 0, sizeof(account->seen));
    }
}

struct tally_account *tally_book_open(struct tally_book *book, u64 key, bool has_stack)
{
    struct tally_account *account = table_put(&book->accounts, &key, sizeof(key), NULL);

    account->idle_sweeps = 0;
    account->deferred_in = has_stack ? 0 : account->deferred_in ?: book->reading;
    return account->deferred_in == book->reading && !book->is_last_reading ? NULL : account;
}

u64 tally_account_add(struct tally_account *account, enum tally_value value, u64 amount)
{
    u64 had = MAX(account->seen[value], account->reported[value]);

    account->seen[value] += amount;
    return MAX(account->seen[value], had) - had;
}

/* A reading can be too low for a moment: a wait that ends during it is neither open nor tallied. */
void tally_book_end_period(struct tally_book *book)
{
    for (EACH_ID(id, &book->accounts)) {
        struct tally_account *account = table_value(&book->accounts, id);

        for (int value = 0; value < TALLY_COUNT; value++)
            account->reported[value] = MAX(account->reported[value], account->seen[value]);
    }
}

bool tally_book_remove(struct tally_book *book, u64 key, const struct tally *tally)
{
    struct tally_account *account = table_get(&book->accounts, &key, sizeof(key));

    if (!account || account->deferred_in == book->reading)
        return false;
    for (int value = 0; value < TALLY_COUNT; value++)
        account->reported[value] -= MIN(account->reported[value], tally->values[value]);
    return true;
}

static bool keep_account(void *context, const void *key, void *value)
{
    (void)context, (void)key;
    return stays_while_idle(&((struct tally_account *)value)->idle_sweeps);
}

void tally_book_sweep(struct tally_book *book)
{
    table_sweep(&book->accounts, keep_account, NULL);
}
