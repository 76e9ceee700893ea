/* The flame graph as a picture. It has no script, so it shows wherever an image may. */
#include "output/format.h"

#include "base/text.h"
#include "profile/describe.h"
#include "profile/prefixes.h"
#include "profile/shown.h"

#define WIDTH 1200
#define MARGIN 10
#define ROW_HEIGHT 18
#define CHARACTER_WIDTH 7.25 /* of a monospace font at 12px */
#define MIN_BOX_WIDTH 0.1
#define MAX_NOTES 8
#define ROOT 0

/* In a comparison a box is as wide as both sides together, so that what is gone shows too. */
struct box {
    s64 after;
    s64 before;
    u32 parent;
    u32 depth;
    struct shown_function function;
    double left;
    double next_left; /* where its next child goes */
};

struct picture {
    const struct profile *profile;
    ARRAY(struct box) boxes; /* those that may be wide enough */
    ARRAY(struct box *) drawn;
    size_t left_out;
    double scale;
    int top; /* of the next row */
    struct buffer body;
};

struct branch_sum {
    s64 own[2], all[2]; /* after, then before; `all` is with the branches that grow from it */
    u32 first_box;      /* ROOT if it is too narrow to have any */
};

static void add_to(struct box *box, const s64 amounts[2])
{
    box->after += amounts[0];
    box->before += amounts[1];
}

/* A branch's weight also passes through its parent's boxes, as far as they share them. */
static void add_boxes(struct picture *picture, const struct shown *shown,
                      const struct prefixes *tree, struct branch_sum *sums, u32 id)
{
    const struct branch *branch = &tree->branches.items[id];
    struct branch_sum *sum = &sums[id];
    u32 parent = ROOT;

    if (branch->parent != TABLE_NONE && (parent = sums[branch->parent].first_box) != ROOT) {
        u32 count = branch->shared - tree->branches.items[branch->parent].shared;

        for (u32 i = 0; i < count; i++)
            add_to(&picture->boxes.items[parent + i], sum->all);
        parent += count - 1;
    }
    if ((double)(sum->all[0] + sum->all[1]) * picture->scale < MIN_BOX_WIDTH) {
        picture->left_out += branch->count;
        return;
    }
    sum->first_box = picture->boxes.count;
    for (u32 i = 0; i < branch->count; i++) {
        array_push(&picture->boxes,
                   {sum->own[0], sum->own[1], i ? sum->first_box + i - 1 : parent,
                    branch->shared + i + 1,
                    .function = shown_function(shown, tree->frames.items[branch->first + i])});
    }
}

static void add_up(struct picture *picture, struct shown *shown)
{
    const struct profile *profile = picture->profile;
    struct box root = {.function = {"all", "", 0, FUNCTION_MARKER}};
    SCOPED struct branch_sum *sums = alloc_zeroed(profile_sample_count(profile) * sizeof(*sums));
    SCOPED ARRAY(u32) stack = {0};
    struct prefixes tree = {0};

    profile_for_each_sample (sample, profile) {
        s64 value = sample.values[profile->default_sample_type];
        struct branch_sum *sum = &sums[tree.branches.count];

        if (!value)
            continue;
        sum->own[profile_is_base(profile, sample.label_set)] = value;
        add_to(&root, sum->own);
        stack.count = 0;
        shown_load(shown, &sample);
        array_for_each (frame, &shown->stack)
            array_push(&stack, frame->function);
        prefixes_add(&tree, stack.items, stack.count);
    }
    for (size_t id = tree.branches.count; id--;) {
        for (int side = 0; side < 2; side++) {
            sums[id].all[side] += sums[id].own[side];
            if (tree.branches.items[id].parent != TABLE_NONE)
                sums[tree.branches.items[id].parent].all[side] += sums[id].all[side];
        }
    }
    array_push(&picture->boxes, root);
    if (root.after + root.before)
        picture->scale = (WIDTH - 2 * MARGIN) / (double)(root.after + root.before);
    for (u32 id = 0; id < tree.branches.count; id++)
        add_boxes(picture, shown, &tree, sums, id);
    prefixes_free(&tree);
}

static int in_drawing_order(const void *left, const void *right)
{
    const struct box *a = *(struct box *const *)left, *b = *(struct box *const *)right;

    return ORDER(a->depth, b->depth)
               ?: ORDER(b->after + b->before, a->after + a->before)
               ?: strcmp(a->function.name, b->function.name);
}

static double width_of(const struct picture *picture, const struct box *box)
{
    return (double)(box->after + box->before) * picture->scale;
}

static void lay_out(struct picture *picture)
{
    struct box *root = &picture->boxes.items[ROOT];

    if (!(root->after + root->before))
        return;
    array_for_each (box, &picture->boxes) {
        if (width_of(picture, box) >= MIN_BOX_WIDTH)
            array_push(&picture->drawn, box);
        else
            picture->left_out++;
    }
    array_sort(&picture->drawn, in_drawing_order);
    root->left = root->next_left = MARGIN;
    for (size_t i = 1; i < picture->drawn.count; i++) {
        struct box *box = picture->drawn.items[i];
        struct box *parent = &picture->boxes.items[box->parent];

        box->left = box->next_left = parent->next_left;
        parent->next_left += width_of(picture, box);
    }
}

/* The colours of page/page.css. */
static void add_colour(struct buffer *out, const struct picture *picture, const struct box *box)
{
    static const char *const shades[][3] = {
        [FUNCTION_NATIVE] = {"#f9b06b", "#f9c076", "#fad185"},
        [FUNCTION_SCRIPT] = {"#8bd68a", "#92dda5", "#9fe0bf"},
        [FUNCTION_KERNEL] = {"#93d0ee", "#9bcaf3", "#a9c4f4"},
        [FUNCTION_MARKER] = {"#d3d7dc", "#d3d7dc", "#d3d7dc"},
    };
    const struct shown_function *function = &box->function;

    if (!picture->profile->is_comparison) {
        u32 kind = function->kind == FUNCTION_PLAIN ? FUNCTION_NATIVE : function->kind;

        buffer_add_text(out, shades[kind][hash_bytes(function->name, strlen(function->name)) % 3]);
        return;
    }

    double change = (double)labs(box->after - box->before) / (double)MAX(box->after, box->before);
    int grey = 224, strong = grey + (int)(change * 31), weak = grey - (int)(change * 120);

    if (box->after > box->before)
        buffer_printf(out, "#%02x%02x%02x", strong, weak, weak);
    else
        buffer_printf(out, "#%02x%02x%02x", weak, (weak + grey) / 2, strong);
}

/* East Asian characters and emoji take about two columns. */
static int columns_of(u32 character)
{
    return character >= 0x2e80 && character != REPLACEMENT_CHARACTER ? 2 : 1;
}

static void add_text(struct buffer *out, double left, int top, double width, const char *text)
{
    SCOPED struct buffer shown = {0};
    int room = (int)(width / CHARACTER_WIDTH);
    size_t cut = 0;

    if (room < 3)
        return;
    text_add_printable(&shown, text);
    for (text = buffer_text(&shown); *text && room >= 0;) {
        room -= columns_of(text_next(&text));
        if (room >= 1)
            cut = text - shown.data;
    }
    if (room < 0) {
        shown.size = cut;
        buffer_add_text(&shown, "…");
    }
    buffer_printf(out, "<text x=\"%.2f\" y=\"%d\">", left, top + 13);
    text_add_xml(out, buffer_text(&shown));
    buffer_add_text(out, "</text>");
}

static void add_amount(struct buffer *out, const struct picture *picture, const struct box *box)
{
    const struct profile *profile = picture->profile;
    const struct box *root = &picture->boxes.items[ROOT];
    u32 type = profile->default_sample_type;

    if (profile->is_comparison)
        buffer_printf(out, "%s (%.2f%%) before, ",
                      profile_describe_value(profile, type, box->before).text,
                      units_percent(box->before, root->before));
    buffer_printf(out, "%s (%.2f%%)%s", profile_describe_value(profile, type, box->after).text,
                  units_percent(box->after, root->after), profile->is_comparison ? " after" : "");
}

static void add_box(struct picture *picture, const struct box *box)
{
    struct buffer *out = &picture->body;
    double width = width_of(picture, box);
    int top = picture->top + (int)box->depth * ROW_HEIGHT;

    buffer_add_text(out, "<g><title>");
    text_add_xml(out, box->function.name);
    buffer_add_byte(out, '\n');
    add_amount(out, picture, box);
    if (*box->function.file) {
        buffer_add_byte(out, '\n');
        text_add_xml(out, box->function.file);
    }
    buffer_printf(out, "</title><rect x=\"%.2f\" y=\"%d\" width=\"%.2f\" height=\"%d\" fill=\"",
                  box->left, top, width > 2 ? width - 0.5 : width, ROW_HEIGHT - 1);
    add_colour(out, picture, box);
    buffer_add_text(out, "\"/>");
    add_text(out, box->left + 3, top, width - 5, box->function.name);
    buffer_add_text(out, "</g>\n");
}

/* Empties `line` for its next use. */
static void add_caption(struct picture *picture, struct buffer *line)
{
    add_text(&picture->body, MARGIN, picture->top, WIDTH - 2 * MARGIN, buffer_text(line));
    picture->top += ROW_HEIGHT;
    line->size = 0;
}

static const char *legend_of(const struct profile *profile)
{
    return profile->identity == SAME_NAME
               ? ""
               : " Script frames are green, native ones orange, the kernel's blue.";
}

static void add_heading(struct picture *picture)
{
    const struct profile *profile = picture->profile;
    const struct box *root = &picture->boxes.items[ROOT];
    u32 type = profile->default_sample_type;
    SCOPED struct buffer line = {0};

    buffer_add_text(&picture->body, "<g font-weight=\"bold\">");
    buffer_add_text(&line, profile_string(profile, profile->title));
    add_caption(picture, &line);
    buffer_add_text(&picture->body, "</g>\n<g fill=\"#5c6570\">");
    buffer_printf(&line, "%s: ", profile_string(profile, profile->sample_types[type].name));
    if (profile->is_comparison)
        buffer_printf(&line,
                      "%s before, %s after. Red grew and blue shrank; a width is both together.",
                      profile_describe_value(profile, type, root->before).text,
                      profile_describe_value(profile, type, root->after).text);
    else
        buffer_printf(&line, "%s.%s", profile_describe_value(profile, type, root->after).text,
                      root->after ? legend_of(profile) : " No samples.");
    if (picture->left_out)
        buffer_printf(&line, " Too narrow to draw: %s.", units_count(picture->left_out).text);
    add_caption(picture, &line);
    for (size_t i = 0; i < MIN(profile->comments.count, MAX_NOTES + 1); i++) {
        if (i < MAX_NOTES)
            buffer_add_text(&line, profile_string(profile, profile->comments.items[i]));
        else
            buffer_printf(&line, "and %zu more", profile->comments.count - MAX_NOTES);
        add_caption(picture, &line);
    }
    buffer_add_text(&picture->body, "</g>\n");
    picture->top += MARGIN / 2;
}

int svg_encode(const struct profile *profile, const struct grouping *grouping, struct buffer *out)
{
    struct picture picture = {.profile = profile, .top = MARGIN};
    struct shown shown = shown_new(profile, grouping);
    int rows = 0;

    add_up(&picture, &shown);
    lay_out(&picture);
    add_heading(&picture);
    array_for_each (box, &picture.drawn) {
        add_box(&picture, *box);
        rows = (int)(*box)->depth + 1;
    }

    int height = picture.top + rows * ROW_HEIGHT + MARGIN;

    buffer_printf(out,
                  "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
                  "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" "
                  "viewBox=\"0 0 %d %d\" font-family=\"monospace\" font-size=\"12\" "
                  "fill=\"#14171a\">\n<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n",
                  WIDTH, height, WIDTH, height);
    buffer_add(out, picture.body.data, picture.body.size);
    buffer_add_text(out, "</svg>\n");
    buffer_free(&picture.body);
    array_free(&picture.drawn);
    array_free(&picture.boxes);
    shown_free(&shown);
    return 0;
}
