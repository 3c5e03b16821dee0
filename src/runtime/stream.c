#include "runtime/stream.h"

#include <string.h>

enum {
    // Enough to keep a disk busy through a long kernel, and little for a small board to cache.
    LOOKAHEAD_BYTES = 16 << 20,
    // Linux cuts a request down to the device's read-ahead size, and this is its default.
    PREFETCH_BYTES = 128 << 10
};

static const Section *section_of(const thimble_engine *engine) {
    return &engine->header.sections[SECTION_STREAM];
}

StreamRange lookahead_advance(Lookahead *lookahead, const thimble_engine *engine,
                              StreamRange fetched) {
    if (fetched.offset < lookahead->begin || fetched.offset > lookahead->end) {
        *lookahead = (Lookahead){fetched.offset, fetched.offset};
    }
    uint64_t begin = lookahead->end;
    uint64_t end =
        smaller_of(fetched.offset + fetched.size + LOOKAHEAD_BYTES, section_of(engine)->size);
    if (end <= begin) {
        return (StreamRange){0}; // as in the later rounds of a repeat
    }
    lookahead->end = end;
    // Prefetching what is cached already costs a good part of reading it, so one byte is tried.
    bool is_cached = source_is_cached(&engine->source, section_of(engine)->offset + end - 1);
    return (StreamRange){begin, is_cached ? 0 : end - begin};
}

StreamRange stream_piece(StreamRange range, uint64_t piece_bytes, uint64_t index) {
    uint64_t skipped = smaller_of(index * piece_bytes, range.size);
    return (StreamRange){range.offset + skipped, smaller_of(range.size - skipped, piece_bytes)};
}

void stream_prefetch(const thimble_engine *engine, StreamRange range) {
    for (uint64_t i = 0; i * PREFETCH_BYTES < range.size; i++) {
        StreamRange piece = stream_piece(range, PREFETCH_BYTES, i);
        source_prefetch(&engine->source, section_of(engine)->offset + piece.offset, piece.size);
    }
}

thimble_status stream_read(const thimble_engine *engine, StreamRange range, void *to,
                           thimble_error *error) {
    if (range.size == 0) {
        return THIMBLE_OK;
    }
    uint64_t offset = section_of(engine)->offset + range.offset;
    thimble_status status = source_read(&engine->source, offset, to, range.size, error);
    if (status != THIMBLE_OK) {
        error_append(error, ". The engine streams weights from it in every run, so it must not "
                            "be overwritten while loaded. Load it again");
    }
    return status;
}

// Whether `next` can be read in one call with `row`.
static bool follows_in_table(const PlanStep *step, int64_t row, int64_t next) {
    return (uint64_t)next == (uint64_t)row + 1 && (uint64_t)next < step->row_count;
}

thimble_status stream_read_rows(const thimble_engine *engine, const PlanStep *step,
                                const int64_t *rows, uint64_t first, uint64_t size, void *to,
                                thimble_error *error) {
    for (uint64_t done = 0; done < size;) {
        const int64_t *row = &rows[(first + done) / step->row_bytes];
        uint64_t within_row = (first + done) % step->row_bytes;
        uint64_t left = size - done;
        uint64_t bytes = smaller_of(step->row_bytes - within_row, left);
        if ((uint64_t)*row < step->row_count) {
            uint64_t offset = step->stream_offset + (uint64_t)*row * step->row_bytes + within_row;
            for (; bytes < left && follows_in_table(step, row[0], row[1]); row++) {
                bytes = smaller_of(bytes + step->row_bytes, left);
            }
            TRY(stream_read(engine, (StreamRange){offset, bytes}, (char *)to + done, error));
        } else {
            memset((char *)to + done, 0, bytes);
        }
        done += bytes;
    }
    return THIMBLE_OK;
}
