#include "runtime/graph/paths.h"

#define MAX_NAMES (1 << 18)
#define MAX_NAME_SIZE 512

/* A container may lie this deep in others of its type, before it is taken for recursion. */
#define MAX_NESTED_CONTAINERS 3

#define OTHER_PATHS "[other paths]"

struct paths *paths_new(void)
{
    struct paths *paths = alloc_zeroed(sizeof(*paths));

    paths->steps = TABLE_OF(u32);
    array_push(&paths->list.all, {.text = ""});
    paths_name(paths, NAME_CONTEXT, "[no name]");
    paths->other_paths = paths_name(paths, NAME_FIELD, OTHER_PATHS);
    return paths;
}

void paths_free(struct paths *paths)
{
    if (!paths)
        return;
    array_free(&paths->list.all);
    table_free(&paths->names);
    table_free(&paths->steps);
    free(paths);
}

void paths_clear_sums(struct paths *paths)
{
    paths->pathless_objects = 0;
    array_for_each (path, &paths->list.all)
        path->sums = (struct object_sums){0};
}

/* A name is stored as its kind, then its text. */
u32 paths_name(struct paths *paths, enum name_kind kind, const char *text)
{
    char key[MAX_NAME_SIZE] = {(char)kind};
    size_t size = 1 + strnlen(text, sizeof(key) - 1);

    memcpy(key + 1, text, size - 1);
    if (table_count(&paths->names) < MAX_NAMES)
        return table_intern(&paths->names, key, size, NULL);

    u32 known = table_find(&paths->names, key, size);

    return known == TABLE_NONE ? paths->other_paths : known;
}

static const char *stored_name(const struct paths *paths, u32 name)
{
    return table_key(&paths->names, name, NULL);
}

static enum name_kind plain_kind(int kind)
{
    return kind & ~NAME_IS_GENERIC;
}

/* The earlier path that a step would only repeat, or NO_PATH. */
static u32 find_repeat(const struct paths *paths, u32 parent, u32 name)
{
    const struct path *all = paths->list.all.items, *last = &all[parent];
    int kind = (u8)*stored_name(paths, name), repeats = 0;

    if (kind == (NAME_TYPE | NAME_IS_GENERIC) && last->kind == (NAME_FIELD | NAME_IS_GENERIC) &&
        all[last->parent].name == name)
        return last->parent;
    for (u32 id = parent; id != NO_PATH && plain_kind(kind) >= NAME_TYPE; id = all[id].parent) {
        if ((kind & NAME_IS_GENERIC) && !(all[id].kind & NAME_IS_GENERIC))
            break;
        if (all[id].name != name)
            continue;
        if (kind == NAME_TYPE || (kind == NAME_FIELD && all[all[id].parent].name == last->name) ||
            ((kind & NAME_IS_GENERIC) && ++repeats == MAX_NESTED_CONTAINERS))
            return id;
    }
    return NO_PATH;
}

static u32 add_path(struct paths *paths, u32 parent, u32 name)
{
    const char *stored = stored_name(paths, name);
    u32 id = paths->list.all.count;

    array_push(&paths->list.all, {stored + 1, name, parent, (u8)*stored,
                                  paths->list.all.items[parent].depth + 1, .sums = {0}});
    return *(u32 *)table_put(&paths->steps, (u32[]){parent, name}, sizeof(u32[2]), NULL) = id;
}

static u32 find_or_add(struct paths *paths, u32 parent, u32 name)
{
    const u32 *known = table_get(&paths->steps, (u32[]){parent, name}, sizeof(u32[2]));

    return known ? *known : add_path(paths, parent, name);
}

/* Past the limits an object keeps its variable and its type, and much later only its context. */
static u32 step_without_room(struct paths *paths, u32 parent, u32 name)
{
    bool is_full = paths->list.all.count >= 2 * MAX_PATHS;

    while (paths->list.all.items[parent].depth > 2 - is_full)
        parent = paths->list.all.items[parent].parent;
    parent = find_or_add(paths, parent, paths->other_paths);
    return is_full || plain_kind(*stored_name(paths, name)) != NAME_TYPE
               ? parent
               : find_or_add(paths, parent, name);
}

static u32 take_step(struct paths *paths, u32 parent, u32 name)
{
    const u32 *known = table_get(&paths->steps, (u32[]){parent, name}, sizeof(u32[2]));
    const struct path *last = &paths->list.all.items[parent];
    u32 found = known ? *known : find_repeat(paths, parent, name);
    size_t room = last->depth <= 1 ? 2 * MAX_PATHS : MAX_PATHS;

    if (found != NO_PATH)
        return found;
    return parent == NO_PATH || (paths->list.all.count < room && last->depth < MAX_PATH_DEPTH)
               ? add_path(paths, parent, name)
               : step_without_room(paths, parent, name);
}

u32 paths_step(struct paths *paths, u32 parent, u32 name)
{
    u64 key = (u64)parent << 32 | name;
    struct recent_step *recent = &paths->recent[hash_mix(0, key) % COUNT_OF(paths->recent)];

    if (recent->key != key || recent->path == NO_PATH)
        *recent = (struct recent_step){key, take_step(paths, parent, name)};
    return recent->path;
}

void paths_add(struct paths *paths, u32 id, struct object_sums sums)
{
    struct path *path = &paths->list.all.items[id];

    path->sums.objects += sums.objects;
    path->sums.bytes += sums.bytes;
    if (path->name == paths->other_paths ||
        paths->list.all.items[path->parent].name == paths->other_paths)
        paths->pathless_objects += sums.objects;
}
