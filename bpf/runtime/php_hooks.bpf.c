/* Runs where a PHP request begins or ends. */
#include "runtime/php.h"
#include "uprobe/counting.h"
#include "walk/script.h"

_Static_assert(PHP_HOOK_CONFIG_SIZE <= HOOK_WORDS * sizeof(u64), "too large");
_Static_assert(sizeof(struct text_label) <= sizeof(((struct counting *)0)->scratch), "too large");

GLOBAL int php_hook(struct probe_thread *thread, const struct probe_action *action)
{
    struct counting *counting = counting_now();

    if (!thread || !action || !counting)
        return 0;

    const struct php_config *linked = (const struct php_config *)action->words;
    u64 bias = thread->event.pc - action->site, request = bias + linked->script,
        image = thread->key.image;

    if (action->hook == PHP_HOOK_BEGIN)
        context_close(thread, counting, request);
    if (!context_find(image, request)) {
        u64 label = label_send_text(&thread->key, RUNTIME_php, read_target_word(request),
                                    (struct text_label *)counting->scratch);

        counting->place = (struct context_place){request, 0, RUNTIME_php, false};
        if (label)
            context_open(image, &counting->place, label);
    }
    if (action->hook == PHP_HOOK_BEGIN)
        return 0;

    u64 heap = read_target_word(bias + linked->heap), peak = read_target_word(heap + PHP_HEAP_PEAK);

    if (peak) {
        context_set_heap(image, request, peak + 1);
        context_set_heap(image, request, read_target_word(heap + PHP_HEAP_SIZE) + 1);
    }
    return context_close(thread, counting, request);
}
