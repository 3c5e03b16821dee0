// Reading streamed weights from the engine's file, for both back ends.
#ifndef THIMBLE_RUNTIME_STREAM_H
#define THIMBLE_RUNTIME_STREAM_H

#include "runtime/engine.h"

// Part of the stream section.
typedef struct StreamRange {
    uint64_t offset;
    uint64_t size;
} StreamRange;

// What a run has asked the system to bring into its cache. Each run starts with a zeroed one.
typedef struct Lookahead {
    uint64_t begin;
    uint64_t end;
} Lookahead;

// Returns what to prefetch along with this fetch, so that a disk works while the kernels do.
StreamRange lookahead_advance(Lookahead *lookahead, const thimble_engine *engine,
                              StreamRange fetched);
void stream_prefetch(const thimble_engine *engine, StreamRange range);

// The piece with this index, when `range` is cut into pieces of `piece_bytes`. It may be empty.
StreamRange stream_piece(StreamRange range, uint64_t piece_bytes, uint64_t index);

thimble_status stream_read(const thimble_engine *engine, StreamRange range, void *to,
                           thimble_error *error);
// Reads bytes `first` to `first + size` of the rows that `rows` lists, laid end to end.
thimble_status stream_read_rows(const thimble_engine *engine, const PlanStep *step,
                                const int64_t *rows, uint64_t first, uint64_t size, void *to,
                                thimble_error *error);

#endif
