// How a tile of halves lies in shared memory: LINES lines, each of CHUNKS chunks of 16 bytes.
//
// Lines are cut into panels at most 128 bytes wide, within which the chunks are swizzled. The same
// chunk of any eight consecutive lines then lies in different banks, as ldmatrix needs. Padding
// would do that too, but cp.async is slower when it lands off the alignment of its source.
#ifndef THIMBLE_PANELS_CUH
#define THIMBLE_PANELS_CUH

#include "scalar.cuh"

template <int LINES, int CHUNKS> struct Panels {
    static constexpr int PANEL_CHUNKS = CHUNKS % 8 == 0 ? 8 : CHUNKS & -CHUNKS;
    static constexpr int LINE_BYTES = PANEL_CHUNKS * 16;
    static constexpr int PANEL_BYTES = LINES * LINE_BYTES;
    static constexpr int BYTES = LINES * CHUNKS * 16;

    // Eight lines further on, a chunk is always 8 * LINE_BYTES further on.
    DEVICE unsigned place(unsigned line, unsigned chunk) {
        const unsigned swizzle = line / (8 / PANEL_CHUNKS) % PANEL_CHUNKS;
        return chunk / PANEL_CHUNKS * PANEL_BYTES + line * LINE_BYTES +
               (chunk % PANEL_CHUNKS ^ swizzle) * 16;
    }

    // What this lane gives ldmatrix for 16 lines by two chunks. Going down, the matrices come as a
    // left operand needs them, or a transposed right one. Going along, they are two right operands.
    DEVICE unsigned going_down(unsigned first_line, unsigned first_chunk) {
        const unsigned lane = threadIdx.x % 32;
        return first_line * LINE_BYTES + place(lane % 16, first_chunk + lane / 16);
    }
    DEVICE unsigned going_along(unsigned first_line, unsigned first_chunk) {
        const unsigned lane = threadIdx.x % 32;
        return first_line * LINE_BYTES +
               place(lane / 16 * 8 + lane % 8, first_chunk + lane / 8 % 2);
    }

    // The block fetches a tile in turns, each thread one chunk in each.
    static constexpr int TURNS = (LINES * CHUNKS + THREADS - 1) / THREADS;
    static constexpr bool IS_REGULAR = THREADS % CHUNKS == 0;

    DEVICE int line(int turn) {
        return IS_REGULAR ? turn * (THREADS / CHUNKS) + threadIdx.x / CHUNKS
                          : (turn * THREADS + threadIdx.x) / CHUNKS;
    }
    DEVICE int chunk(int turn) {
        return (IS_REGULAR ? threadIdx.x : turn * THREADS + threadIdx.x) % CHUNKS;
    }

    // Where `exists` is false it writes zeros and reads nothing. Reading the last line over and
    // over instead would make every block at an edge queue for one address.
    template <bool IS_REREAD = false>
    DEVICE void fetch(unsigned tile, int turn, Chunk source, bool exists) {
        const unsigned destination =
            IS_REGULAR && THREADS / CHUNKS % 8 == 0
                ? tile + place(line(0), chunk(0)) + turn * (THREADS / CHUNKS) * LINE_BYTES
                : tile + place(line(turn), chunk(turn));
        if ((turn + 1) * THREADS > LINES * CHUNKS && line(turn) >= LINES) {
            return;
        }
        if (IS_REREAD) {
            copy_async_cached(destination, source.address, exists ? source.bytes : 0);
        } else {
            copy_async(destination, source.address, exists ? source.bytes : 0);
        }
    }
};

#endif
