/* The search for classes, in lists that are laid out in this process as HotSpot's are. */
#include "unit.h"

#include "base/log.h"
#include "runtime/jvm/jvm.h"

#include <unistd.h>

struct symbol {
    u16 length;
    char text[6];
};

/* A loader or a class. */
struct node {
    const struct node *next;
    const struct node *classes;
    const struct symbol *name;
};

static const struct symbol wanted = {6, "Wanted"};

static struct node *list_that_ends_in_wanted(size_t count)
{
    struct node *classes = alloc_zeroed(count * sizeof(*classes));

    for (size_t i = 0; i + 1 < count; i++)
        classes[i].next = &classes[i + 1];
    classes[count - 1].name = &wanted;
    return classes;
}

/* Its messages are held until the next search. */
static u64 search(const struct node *classes)
{
    const struct node *loaders = &(struct node){.classes = classes};
    const struct jvm jvm = {.loaders = (u64)&loaders,
                            .loader_classes = offsetof(struct node, classes),
                            .walker.class_name = offsetof(struct node, name),
                            .symbol_text = offsetof(struct symbol, text)};
    struct memory memory = memory_cached(&(struct memory){.tid = getpid()});
    u64 found;

    log_hold(true);
    java_find_classes((struct java){&jvm, &memory}, (const char *const[]){"Wanted"}, &found, 1);
    page_cache_free(memory.cache);
    return found;
}

TEST(a_circle_ends_the_search_without_a_warning)
{
    struct node *classes = list_that_ends_in_wanted(1000);

    classes[900].next = &classes[300];
    assert_int_equal(search(classes), 0);
    assert_string_equal(log_last_held(), "");
    free(classes);
}

TEST(the_limit_is_reported_once_when_it_hides_a_class)
{
    struct node *classes = list_that_ends_in_wanted(JVM_MAX_CLASSES);

    assert_int_equal(search(classes + 1), (u64)&classes[JVM_MAX_CLASSES - 1]);
    assert_string_equal(log_last_held(), "");
    assert_int_equal(search(classes), 0);
    assert_non_null(strstr(log_last_held(), "more than 1048576 classes and loaders, and Wanted"));
    assert_int_equal(search(classes), 0);
    assert_string_equal(log_last_held(), "");
    free(classes);
}

TEST(a_field_is_found_after_a_search_through_an_ended_thread)
{
    /* As before JDK 21: the access flags, the name, the signature, a constant and the offset. */
    const struct {
        u32 length;
        u16 words[6];
    } fields = {6, {0, 0, 0, 0, 16 << 2, 0}};
    const struct symbol *pool = &wanted;
    struct class
    {
        const struct class *super;
        const void *name, *fields, *pool;
        u32 layout;
        u16 field_count;
    } class = {NULL, &wanted, &fields, &pool, 24, 1};
    const struct {
        struct memory_piece piece;
        struct class class;
    } copied = {{(u64) & class, sizeof(class)}, class};
    const struct jvm jvm = {.version = 17,
                            .walker.class_name = offsetof(struct class, name),
                            .class_fields = offsetof(struct class, fields),
                            .class_pool = offsetof(struct class, pool),
                            .class_layout = offsetof(struct class, layout),
                            .class_field_count = offsetof(struct class, field_count),
                            .symbol_text = offsetof(struct symbol, text)};
    struct memory memory = {.pieces = &copied, .pieces_size = sizeof(copied)};

    assert_int_equal(java_field_offset((struct java){&jvm, &memory}, (u64) & class, "Wanted"), 0);
    memory.tid = getpid();
    assert_int_equal(java_field_offset((struct java){&jvm, &memory}, (u64) & class, "Wanted"), 16);
}

RUN_TESTS(cmocka_unit_test(a_circle_ends_the_search_without_a_warning),
          cmocka_unit_test(a_field_is_found_after_a_search_through_an_ended_thread),
          cmocka_unit_test(the_limit_is_reported_once_when_it_hides_a_class))
