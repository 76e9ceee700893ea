/* Names a method or block as the backtraces of Ruby 3.4 do, and reads its lines. */
#include "runtime/ruby/ruby.h"

#include "base/text.h"
#include "runtime/lines.h"

#define MAX_POSITIONS (1 << 22)
#define RANK_BITS 7
#define RANKS_PER_WORD 9
#define BLOCK_BITS 16

/* How many entries start at or before a position, given that for the one before. */
static u32 rank_at(const u8 *index, u32 position, u32 previous)
{
    u64 ranks;

    if (position >= RUBY_RANKED_POSITIONS) {
        size_t block = (position - RUBY_RANKED_POSITIONS) / RUBY_BLOCK_POSITIONS,
               bit = (position - RUBY_RANKED_POSITIONS) % RUBY_BLOCK_POSITIONS;

        return previous +
               (index[RUBY_RANKS_SIZE + block * RUBY_BLOCK_SIZE + BLOCK_BITS + bit / 8] >> bit % 8 &
                1);
    }
    memcpy(&ranks, index + sizeof(ranks) * (position / RANKS_PER_WORD), sizeof(ranks));
    return ranks >> RANK_BITS * (position % RANKS_PER_WORD) & ((1 << RANK_BITS) - 1);
}

/* A frame's position is that of the next instruction. */
static void read_lines(const struct ruby_heap *heap, u64 body, struct buffer *lines)
{
    const struct memory *memory = heap->memory;
    u64 fields = body + heap->config->layout.body_entries;
    u32 positions = memory_u32(memory, body + RUBY_BODY_SIZE),
        count = memory_u32(memory, fields + RUBY_COUNT_AFTER_ENTRIES), rank = 0, line;
    SCOPED struct buffer entries = {0}, index = {0};

    if (positions <= MAX_POSITIONS && count <= positions &&
        memory_append(memory, memory_word(memory, fields), (size_t)count * RUBY_ENTRY_SIZE,
                      &entries) &&
        (count == 1 || memory_append(memory, memory_word(memory, fields + RUBY_INDEX_AFTER_ENTRIES),
                                     ruby_index_size(positions), &index))) {
        for (u32 position = 0; position < positions; position++) {
            rank = count == 1 ? 1 : rank_at((const u8 *)index.data, position, rank);
            if (!rank || rank > count)
                continue;
            memcpy(&line, entries.data + (size_t)(rank - 1) * RUBY_ENTRY_SIZE, sizeof(line));
            lines_add(lines, position + 1, (s32)line > 0 ? line : 0);
        }
    }
}

/* A label is words such as "block in ", and then a base. The owner goes between the two. */
static bool read_label(const struct ruby_heap *heap, u64 body, const u64 *facts,
                       struct buffer *name)
{
    SCOPED struct buffer label = {0};
    bool is_read = ruby_read_text(heap, memory_word(heap->memory, body + RUBY_BODY_LABEL), &label);

    for (const char *word = buffer_text(&label), *end; (end = strstr(word, " in ")); word = end) {
        end += strlen(" in ");
        if (text_starts_with(word, "block ") || heap->config->layout.version < 34)
            buffer_add(name, word, end - word);
    }
    ruby_read_owner(heap, facts[RUBY_FACT_OWNER], name);
    return is_read && ruby_read_text(heap, facts[RUBY_FACT_BASE_LABEL], name);
}

bool ruby_read_code(const struct ruby_heap *heap, u64 address, struct script_function *function)
{
    struct function_facts facts;

    if (!memory_read(heap->memory, FUNCTION_FACTS_ADDRESS, &facts, sizeof(facts)))
        return false;
    if (address == RUBY_LABEL_C_METHOD) {
        ruby_read_owner(heap, facts.words[RUBY_FACT_OWNER], &function->name);
        return ruby_read_symbol(heap, facts.words[RUBY_FACT_NAME], &function->name);
    }

    u64 path = memory_word(heap->memory, address + RUBY_BODY_PATH);

    /* 3.1 has it as a Ruby integer. */
    function->first_line = memory_u32(heap->memory, address + RUBY_BODY_FIRST_LINE) >>
                           (heap->config->layout.version == 31);
    read_lines(heap, address, &function->lines);
    return ruby_read_text(heap, ruby_array_item(heap, path, 0) ?: path, &function->file) &&
           read_label(heap, address, facts.words, &function->name);
}
