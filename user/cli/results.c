#include "cli/results.h"

void results_free(struct results *results)
{
    for (int event = 0; event < EVENT_COUNT; event++)
        profile_free(results->profiles[event]);
    array_for_each (note, &results->sample_notes.all)
        free(*note);
    array_for_each (note, &results->probe_notes.all)
        free(*note);
    array_free(&results->sample_notes.all);
    array_free(&results->probe_notes.all);
    array_free(&results->calls.rows);
}
