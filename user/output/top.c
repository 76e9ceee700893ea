#include "output/top.h"

#include "base/log.h"
#include "base/text.h"
#include "output/stats_table.h"

#define NCURSES_NOMACROS
#include <curses.h>
#include <langinfo.h>
#include <locale.h>
#include <unistd.h>
#include <wchar.h>

#define ESCAPE 27
#define DELETE 127
#define MAX_FILTER 64
#define MIN_ROWS 3

struct top {
    SCREEN *screen;
    const struct statistics *statistics;
    const struct profile *profile;
    struct table_view view;
    char filter[MAX_FILTER + 1];
    struct table_lines tables;
    struct table_lines stacks; /* of the row that is open; else empty */
    struct table_line chosen;  /* its text is not set */
    int cursor;                /* the chosen line, or -1 */
    int first_table_line;
    int first_stack_line;
    bool is_typing;
    bool is_paused;
};

bool top_has_terminal(void)
{
    const char *kind = getenv("TERM");

    return isatty(STDIN_FILENO) && isatty(STDOUT_FILENO) && kind && strcmp(kind, "dumb") != 0;
}

struct top *top_open(void)
{
    setlocale(LC_CTYPE, "");
    /* Exported LINES and COLUMNS would hide the terminal's real size, and every resize. */
    unsetenv("LINES");
    unsetenv("COLUMNS");

    SCREEN *screen = newterm(NULL, stdout, stdin) ?: newterm("xterm", stdout, stdin);

    if (!screen)
        return NULL;

    struct top *top = alloc_zeroed(sizeof(*top));

    *top = (struct top){
        .screen = screen,
        .view = {ORDER_BY_CPU, top->filter, 0, strcmp(nl_langinfo(CODESET), "UTF-8") == 0},
        .cursor = -1};
    cbreak();
    noecho();
    curs_set(0);
    set_escdelay(25);
    keypad(stdscr, true);
    nodelay(stdscr, true);
    log_hold(isatty(STDERR_FILENO));
    return top;
}

void top_close(struct top *top)
{
    if (!top)
        return;
    endwin();
    delscreen(top->screen);
    log_hold(false);
    table_lines_free(&top->tables);
    table_lines_free(&top->stacks);
    free(top->chosen.name);
    free(top);
}

/* Draws as much as fits in a row, and returns the rest. */
static const char *draw_text(int row, int column, const char *text, bool has_unicode)
{
    move(row, column);
    for (const char *next = text; *text; text = next) {
        wchar_t character[] = {(wchar_t)text_next(&next), 0};
        int width = has_unicode || *character < DELETE ? wcwidth(*character) : -1;

        *character = width < 0 ? '?' : *character;
        column += width < 0 ? 1 : width;
        if (column > COLS)
            break;
        addwstr(character);
    }
    return text;
}

static void draw_row(const struct top *top, int row, const char *text, attr_t style)
{
    draw_text(row, 0, text, top->view.has_unicode);
    mvchgat(row, 0, -1, style, 0, NULL);
}

static void draw_tables(struct top *top, int height)
{
    const struct table_line *lines = top->tables.all.items;

    top->first_table_line =
        MAX(MIN(top->first_table_line, top->cursor - 1), top->cursor + 1 - height);
    top->first_table_line = MAX(MIN(top->first_table_line, (int)top->tables.all.count - height), 0);
    for (int row = 0, at = top->first_table_line; row < height && at < (int)top->tables.all.count;
         row++, at++)
        draw_row(top, row, lines[at].text,
                 at == top->cursor                ? A_REVERSE
                 : lines[at].kind == LINE_HEADING ? A_BOLD
                                                  : A_NORMAL);
}

/* A stack is long, and is wrapped. */
static void draw_stacks(const struct top *top, int height)
{
    const int indent = COLS > 20 ? 8 : 0;
    int row = 0;

    draw_row(top, row++, top->stacks.all.items->text, A_BOLD);
    for (size_t at = 1 + top->first_stack_line; at < top->stacks.all.count; at++) {
        const char *rest = top->stacks.all.items[at].text;

        for (int column = 0; *rest && row < height; column = indent)
            rest = draw_text(row++, column, rest, top->view.has_unicode);
    }
}

static void draw(struct top *top)
{
    static const char *const orders[ORDER_COUNT] = {"CPU", "memory", "name"};
    const char *message = log_last_held();
    int height = LINES - 1 - (*message != 0);
    SCOPED struct buffer status = {0}, safe = {0};

    erase();
    if (top->stacks.all.count)
        draw_stacks(top, height);
    else
        draw_tables(top, height);
    if (top->is_typing)
        buffer_printf(&status, "filter: %s_", top->filter);
    else if (top->stacks.all.count)
        buffer_add_text(&status, "Esc back  q quit");
    else
        buffer_printf(&status, "%ss sort: %s  / filter%s%s  p %s  Enter stacks  q quit",
                      top->is_paused ? "PAUSED  " : "", orders[top->view.order],
                      *top->filter ? ": " : "", top->filter, top->is_paused ? "go on" : "pause");
    text_add_printable(&safe, buffer_text(&status));
    if (*message)
        draw_row(top, LINES - 2, message, A_BOLD);
    draw_row(top, LINES - 1, buffer_text(&safe), A_REVERSE);
    refresh();
}

static void choose(struct top *top, int cursor)
{
    const struct table_line *line = &top->tables.all.items[cursor];

    free(top->chosen.name);
    top->chosen = *line;
    top->chosen.name = alloc_text(line->name);
    top->cursor = cursor;
}

static void move_cursor(struct top *top, int step)
{
    if (top->stacks.all.count) {
        top->first_stack_line =
            MAX(MIN(top->first_stack_line + step, (int)top->stacks.all.count - 2), 0);
        return;
    }
    for (int at = top->cursor + step; at >= 0 && at < (int)top->tables.all.count; at += step) {
        if (top->tables.all.items[at].name) {
            choose(top, at);
            return;
        }
    }
}

/* The cursor stays with its row when the order changes. */
static void rebuild(struct top *top)
{
    if (!top->statistics)
        return;
    table_lines_free(&top->tables);
    top->view.rows = MAX((LINES - 12) / 3, MIN_ROWS);
    top->tables = stats_table(top->statistics, top->profile, &top->view);
    top->cursor = -1;
    array_for_each (line, &top->tables.all)
        if (line->name && line->kind == top->chosen.kind && line->pid == top->chosen.pid &&
            line->number == top->chosen.number)
            top->cursor = (int)(line - top->tables.all.items);
    if (top->stacks.all.count) {
        table_lines_free(&top->stacks);
        top->stacks = stats_table_stacks(top->profile, &top->chosen);
    } else if (top->cursor < 0) {
        move_cursor(top, 1);
    }
}

void top_show(struct top *top, const struct statistics *statistics, const struct profile *profile)
{
    top->statistics = statistics;
    top->profile = profile;
    rebuild(top);
    draw(top);
}

static void type_filter(struct top *top, int key)
{
    size_t length = strlen(top->filter);

    top->is_typing = key != '\n' && key != KEY_ENTER && key != ESCAPE;
    if (key == ESCAPE)
        memset(top->filter, 0, sizeof(top->filter));
    else if (key == KEY_BACKSPACE || key == DELETE || key == '\b')
        top->filter[length - (length > 0)] = '\0';
    else if (key >= ' ' && key <= UINT8_MAX && length < MAX_FILTER)
        top->filter[length] = (char)key;
    rebuild(top);
}

static void press(struct top *top, int key)
{
    if (key == KEY_UP || key == 'k' || key == KEY_DOWN || key == 'j') {
        move_cursor(top, key == KEY_UP || key == 'k' ? -1 : 1);
    } else if (top->stacks.all.count) {
        if (key == ESCAPE || key == '\n' || key == KEY_LEFT || key == KEY_BACKSPACE)
            table_lines_free(&top->stacks);
    } else if ((key == '\n' || key == KEY_ENTER || key == KEY_RIGHT) && top->cursor >= 0) {
        top->stacks = stats_table_stacks(top->profile, &top->chosen);
        top->first_stack_line = 0;
    } else if (key == 's') {
        top->view.order = (top->view.order + 1) % ORDER_COUNT;
        rebuild(top);
    } else if (key == '/' || key == ESCAPE) {
        type_filter(top, ESCAPE);
        top->is_typing = key == '/';
    } else if (key == 'p' || key == ' ') {
        top->is_paused = !top->is_paused;
    }
}

bool top_handle_input(struct top *top)
{
    for (int key; (key = getch()) != ERR;) {
        if (key == KEY_RESIZE && !top->is_paused)
            rebuild(top);
        else if (top->is_typing)
            type_filter(top, key);
        else if (key == 'q')
            return false;
        else
            press(top, key);
        draw(top);
    }
    return true;
}

bool top_is_paused(const struct top *top)
{
    return top->is_paused;
}
