#include "target/memory.h"

#include "base/reader.h"

#include <sys/uio.h>

static bool read_from_pieces(const struct memory *memory, u64 address, void *to, size_t size)
{
    struct reader pieces = reader_over(memory->pieces, memory->pieces_size);

    while (reader_left(&pieces)) {
        u64 skipped = address - reader_unsigned(&pieces, 8);
        u64 piece_size = reader_unsigned(&pieces, 8);
        const u8 *bytes = reader_take(&pieces, piece_size);

        reader_take(&pieces, -piece_size % 8);
        if (bytes && skipped <= piece_size && size <= piece_size - skipped) {
            memcpy(to, bytes + skipped, size);
            return true;
        }
    }
    return false;
}

bool memory_read(const struct memory *memory, u64 address, void *to, size_t size)
{
    struct iovec local = {to, size}, remote = {(void *)address, size};

    return !size || read_from_pieces(memory, address, to, size) ||
           (memory->tid &&
            process_vm_readv(memory->tid, &local, 1, &remote, 1, 0) == (ssize_t)size);
}

u64 memory_word(const struct memory *memory, u64 address)
{
    u64 word;

    return memory_read(memory, address, &word, sizeof(word)) ? word : 0;
}
