#include "cli/results.h"

static void notes_free(struct notes *notes)
{
    array_for_each (note, &notes->all)
        free(*note);
    array_free(&notes->all);
}

void results_free(struct results *results)
{
    for (int event = 0; event < EVENT_COUNT; event++) {
        profile_free(results->profiles[event]);
        notes_free(&results->memory_notes[event]);
    }
    notes_free(&results->sample_notes);
    notes_free(&results->probe_notes);
    array_free(&results->calls.rows);
}

int results_status(const struct results *results, bool is_delivered)
{
    return results->status ?: is_delivered && !results->probes.has_failed ? EXIT_DONE : EXIT_FAILED;
}
