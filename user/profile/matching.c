#include "profile/matching.h"

#include "base/text.h"
#include "profile/paths.h"

enum side {
    AFTER = 1,
    BEFORE = 2,
};

struct script {
    const char *path; /* without its library's folder */
    u32 file;
    u32 sides;
    u32 next_namesake; /* these two are ids of scripts, or TABLE_NONE */
    u32 partner;
};

/* Namesakes are tried in pairs. Past this many pairs, a file matches only by its path. */
#define MAX_PAIRS 10000000

struct matcher {
    struct profile *profile;
    u8 *sides;              /* of each function */
    struct table scripts;   /* by that path */
    struct table namesakes; /* from a file's name to the last script that has it */
    struct table matched_folders;
    u64 pairs;
};

static void find_sides(struct matcher *matcher)
{
    const struct profile *profile = matcher->profile;
    SCOPED u8 *of_locations = alloc_zeroed(table_count(&profile->locations) + 1);

    profile_for_each_sample (sample, profile) {
        u8 side = profile_is_base(profile, sample.label_set) ? BEFORE : AFTER;

        for (size_t i = 0; i < sample.location_count; i++)
            of_locations[sample.locations[i]] |= side;
    }
    for (u32 id = 0; id < table_count(&profile->locations); id++) {
        const struct profile_location *location = profile_location(profile, id);

        for (u32 i = 0; i < location->line_count; i++)
            matcher->sides[location->lines[i].function] |= of_locations[id];
    }
}

static struct script *script_of(struct matcher *matcher, u32 file)
{
    const char *path = path_in_library(profile_string(matcher->profile, file));
    const char *name = text_base_name(path);
    bool is_new, is_first;
    u32 id = table_intern(&matcher->scripts, path, strlen(path), &is_new);
    struct script *script = table_value(&matcher->scripts, id);

    if (is_new) {
        u32 *last = table_put(&matcher->namesakes, name, strlen(name), &is_first);

        *script = (struct script){path, file, 0, is_first ? TABLE_NONE : *last, TABLE_NONE};
        *last = id;
    }
    return script;
}

/* Of the other side's own files, the one whose path ends most like this one's, if one stands out.
 */
static u32 nearest(struct matcher *matcher, const struct script *script)
{
    const char *name = text_base_name(script->path);
    u32 id = *(u32 *)table_get(&matcher->namesakes, name, strlen(name)), best = TABLE_NONE;

    for (size_t longest = 0; id != TABLE_NONE;) {
        const struct script *other = table_value(&matcher->scripts, id);
        size_t common = path_common_end(script->path, other->path);

        if (++matcher->pairs > MAX_PAIRS)
            return TABLE_NONE;
        if (other->sides == (script->sides ^ (BEFORE | AFTER)) && common >= longest) {
            best = common > longest ? id : TABLE_NONE;
            longest = common;
        }
        id = other->next_namesake;
    }
    return best;
}

/* Above an install prefix there are no scripts of the program. Above a package there are. */
static bool is_install_prefix(const struct matcher *matcher, const char *path, size_t length)
{
    for (size_t end = 2; end < length; end++)
        if (path[end - 1] == '/' && table_find(&matcher->matched_folders, path, end) != TABLE_NONE)
            return false;
    return true;
}

static void match_script(struct matcher *matcher, struct script *script)
{
    const char *whole = profile_string(matcher->profile, script->file);
    u32 id = script->sides == BEFORE ? nearest(matcher, script) : TABLE_NONE;
    const struct script *other = id == TABLE_NONE ? NULL : table_value(&matcher->scripts, id);
    u32 back = other ? nearest(matcher, other) : TABLE_NONE;

    if (back != TABLE_NONE && table_value(&matcher->scripts, back) == script) {
        size_t common = path_common_end(script->path, other->path);
        bool is_in_library = script->path != whole && common < strlen(script->path);

        if (!is_in_library &&
            is_install_prefix(matcher, script->path, strlen(script->path) - common))
            script->partner = id;
    }
    if (script->partner != TABLE_NONE || script->sides == (BEFORE | AFTER))
        table_intern(&matcher->matched_folders, script->path,
                     text_base_name(script->path) - script->path, NULL);
}

static int outermost_first(const void *left, const void *right)
{
    const char *a = (*(struct script *const *)left)->path,
               *b = (*(struct script *const *)right)->path;

    return ORDER(text_base_name(a) - a, text_base_name(b) - b);
}

static void match_files(struct matcher *matcher)
{
    struct profile *profile = matcher->profile;
    SCOPED ARRAY(struct script *) in_order = {0};

    for (u32 id = 0; id < table_count(&profile->functions); id++)
        if (profile_function(profile, id)->kind == FUNCTION_SCRIPT)
            script_of(matcher, profile_function(profile, id)->file)->sides |= matcher->sides[id];
    for (u32 id = 0; id < table_count(&matcher->scripts); id++)
        array_push(&in_order, table_value(&matcher->scripts, id));
    array_sort(&in_order, outermost_first);
    array_for_each (script, &in_order)
        match_script(matcher, *script);
    for (u32 id = 0; id < table_count(&profile->strings); id++)
        array_push(&profile->same_files, id);
    for (u32 id = 0; id < table_count(&profile->functions); id++) {
        const struct profile_function *function = profile_function(profile, id);

        if (function->kind != FUNCTION_SCRIPT)
            continue;

        const struct script *script = script_of(matcher, function->file);

        if (script->partner != TABLE_NONE)
            script = table_value(&matcher->scripts, script->partner);
        profile->same_files.items[function->file] = script->file;
    }
}

/* Functions of one name, and for scripts of one file. If a side has several, a detail tells them
 * apart: a script function's first line, or the name of a native one's binary. */
struct member {
    u32 name;
    u32 file;
    u32 detail;
    u32 sides;
    u32 function;
};

static int by_group_and_detail(const void *left, const void *right)
{
    const struct member *a = left, *b = right;

    return ORDER(a->name, b->name)         ?: ORDER(a->file, b->file)
           ?: ORDER(a->detail, b->detail) ?: ORDER(a->function, b->function);
}

static struct member member_of(struct matcher *matcher, u32 id)
{
    struct profile *profile = matcher->profile;
    const struct profile_function *function = profile_function(profile, id);
    struct member member = {.name = function->name, .sides = matcher->sides[id], .function = id};

    if (profile->identity == SAME_NAME)
        return member;
    if (function->kind == FUNCTION_SCRIPT) {
        member.file = profile->same_files.items[function->file];
        member.detail = function->first_line;
    } else {
        member.detail =
            profile_add_string(profile, text_base_name(profile_string(profile, function->binary)));
    }
    return member;
}

/* How many details each side has up to and with this member's. */
struct ranks {
    u32 of[2];
    u32 last_detail[2];
};

static void count_detail(struct ranks *ranks, const struct member *member)
{
    for (int side = 0; side < 2; side++) {
        if (member->sides >> side & 1) {
            ranks->of[side] += !ranks->of[side] || ranks->last_detail[side] != member->detail;
            ranks->last_detail[side] = member->detail;
        }
    }
}

static void match_group(struct profile *profile, const struct member *members, size_t count)
{
    struct ranks all = {0}, so_far = {0};
    SCOPED_TABLE struct table firsts = TABLE_OF(u32);

    for (size_t i = 0; i < count; i++)
        count_detail(&all, &members[i]);

    /* Folded stacks have no detail, and then none can count. */
    bool is_one = MAX(all.of[0], all.of[1]) <= 1 || !members[0].detail;
    /* Edits move functions to other lines, and seldom change their order. */
    bool is_by_order = members[0].file && all.of[0] == all.of[1];

    for (int pass = 0; pass < 2; pass++, so_far = (struct ranks){0}) {
        for (const struct member *member = members; member < members + count; member++) {
            bool is_new;

            count_detail(&so_far, member);

            u32 key = is_one        ? 0
                      : is_by_order ? so_far.of[!(member->sides & AFTER)]
                                    : member->detail;
            u32 *first = table_put(&firsts, &key, sizeof(key), &is_new);

            *first = is_new ? member->function : MIN(*first, member->function);
            profile->same_functions.items[member->function] = *first;
        }
    }
}

static void match_functions(struct matcher *matcher)
{
    struct profile *profile = matcher->profile;
    SCOPED ARRAY(struct member) members = {0};

    for (u32 id = 0; id < table_count(&profile->functions); id++) {
        array_push(&members, member_of(matcher, id));
        array_push(&profile->same_functions, id);
    }
    array_sort(&members, by_group_and_detail);
    for (size_t start = 0, end = 0; start < members.count; start = end) {
        const struct member *first = &members.items[start];

        while (end < members.count && members.items[end].name == first->name &&
               members.items[end].file == first->file)
            end++;
        if (end - start > 1)
            match_group(profile, first, end - start);
    }
}

void profile_match(struct profile *profile)
{
    struct matcher matcher = {.profile = profile,
                              .sides = alloc_zeroed(table_count(&profile->functions) + 1),
                              .scripts = TABLE_OF(struct script),
                              .namesakes = TABLE_OF(u32)};

    find_sides(&matcher);
    match_files(&matcher);
    match_functions(&matcher);
    table_free(&matcher.scripts);
    table_free(&matcher.namesakes);
    table_free(&matcher.matched_folders);
    free(matcher.sides);
}
