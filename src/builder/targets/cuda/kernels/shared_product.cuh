// A warp's product of two matrices of 16-bit floats that lie in shared memory, CHUNKS chunks deep.
// The left one is in rows. The right one is in blocks of eight columns by one chunk, which is how
// its weights are packed.
#ifndef THIMBLE_SHARED_PRODUCT_CUH
#define THIMBLE_SHARED_PRODUCT_CUH

#include "chunks.cuh"
#include "lanes.cuh"

#if __CUDA_ARCH__ >= 750
typedef MmaLanes ProductLanes;
#else
typedef VoltaLanes ProductLanes;
#endif

// An odd number of chunks spreads the rows over the banks.
DEVICE constexpr int left_line_bytes(int chunks) {
    return (chunks | 1) * 16;
}

// Makes the compiler keep an address in a register, where it would work it out again in a loop.
DEVICE unsigned kept(unsigned address) {
    keep_packed(address);
    return address;
}

// The warp has STRIPS strips of 16 rows, and SPAN columns. The addresses are the lane's own.
template <int STRIPS, int SPAN, int CHUNKS> struct SharedProduct {
    enum : int {
        LINE_BYTES = left_line_bytes(CHUNKS),
        STRIP_BYTES = 16 * LINE_BYTES,
        BLOCK_BYTES = CHUNKS * 128, // from eight columns to the next
        BLOCKS = SPAN / 8
    };
    typedef float Sums[STRIPS][BLOCKS][4];

    unsigned left;
    unsigned right;

#if __CUDA_ARCH__ >= 750
    DEVICE unsigned given_row() {
        return threadIdx.x % 16;
    }

    DEVICE unsigned given_chunk() {
        return threadIdx.x % 32 / 16;
    }

    METHOD void aim_right(unsigned columns, int first_column) {
        const unsigned lane = threadIdx.x % 32;
        right = kept(columns + (first_column / 8 + lane / 16) * BLOCK_BYTES + lane % 16 * 16);
    }

    // A load takes two chunks of two blocks. Where there is only one, it takes that twice.
    METHOD void add_step(Sums sums, const unsigned *const *rows, int right_offset,
                         bool is_shallow) const {
        const unsigned own_columns = right + right_offset - is_shallow * (threadIdx.x & 8) * 16;
        unsigned columns[4];
#pragma unroll
        for (int n = 0; n < BLOCKS; n++) {
            if (n % 2 == 0) {
                const unsigned back = n + 1 == BLOCKS ? given_chunk() * BLOCK_BYTES : 0;
                load_matrices(columns, own_columns - back + n * BLOCK_BYTES);
            }
#pragma unroll
            for (int m = 0; m < STRIPS; m++) {
                if (is_shallow) {
                    multiply_shallow_matrices(sums[m][n], rows[m], columns[n % 2 * 2]);
                } else {
                    multiply_matrices(sums[m][n], rows[m], columns + n % 2 * 2);
                }
            }
        }
    }

    METHOD void add(Sums sums, int left_offset, int right_offset) const {
#pragma unroll
        for (int chunk = 0; chunk < CHUNKS; chunk += 2) {
            const bool is_shallow = chunk + 1 == CHUNKS;
            const unsigned own_rows = left + left_offset - is_shallow * given_chunk() * 16;
            unsigned words[STRIPS][4];
            const unsigned *rows[STRIPS];
#pragma unroll
            for (int m = 0; m < STRIPS; m++) {
                load_matrices(words[m], own_rows + m * STRIP_BYTES + chunk * 16);
                rows[m] = words[m];
            }
            add_step(sums, rows, right_offset + chunk * 128, is_shallow);
        }
    }
#else
    enum : int {
        USES_QUADS = __CUDA_ARCH__ >= 700 && BLOCKS % 2 == 0,
        USES_HALF2 = __CUDA_ARCH__ == 530 || __CUDA_ARCH__ == 600 || __CUDA_ARCH__ == 620,
        STEP_CHUNKS = 4
    };

    // On Volta's tensor cores, each lane gives the row and the column that put the sums in order.
    DEVICE unsigned given_row() {
        return VoltaLanes::row() + (USES_QUADS ? (threadIdx.x & 2) * 4 : 0);
    }

    DEVICE unsigned given_chunk() {
        return 0;
    }

    METHOD void aim_right(unsigned columns, int first_column) {
        const unsigned column = USES_QUADS
                                    ? threadIdx.x % 32 / 16 * BLOCK_BYTES + threadIdx.x % 8 * 16
                                    : VoltaLanes::pair() * 32;
        right = kept(columns + first_column / 8 * BLOCK_BYTES + column);
    }

    DEVICE void add_product(float &sum, uint4 row, uint4 column) {
#pragma unroll
        for (int k = 0; k < 8; k++) {
            sum += short_float_in(row, k) * short_float_in(column, k);
        }
    }

    DEVICE void add_product(unsigned &two_sums, uint4 row, uint4 column) {
#pragma unroll
        for (int k = 0; k < 4; k++) {
            two_sums = multiply_add_halves(word_in(row, k), word_in(column, k), two_sums);
        }
    }

    template <class Total, class Rows>
    DEVICE void add_chunk(When<false> /*quads*/, Total (*sums)[BLOCKS][4], Rows row_at, int chunk,
                          unsigned columns) {
#pragma unroll
        for (int n = 0; n < 2 * BLOCKS; n++) {
            const uint4 column = shared_chunk(columns + n / 2 * BLOCK_BYTES + n % 2 * 16);
#pragma unroll
            for (int m = 0; m < 2 * STRIPS; m++) {
                add_product(sums[m / 2][n / 2][m % 2 * 2 + n % 2], shared_chunk(row_at(m, chunk)),
                            column);
            }
        }
    }

    template <class Rows>
    DEVICE void add_chunk(When<true>, Sums sums, Rows row_at, int chunk, unsigned columns) {
#pragma unroll
        for (int n = 0; n < BLOCKS; n += 2) {
            const uint4 column = shared_chunk(columns + n * BLOCK_BYTES);
#pragma unroll
            for (int m = 0; m < STRIPS; m++) {
                const uint4 row = shared_chunk(row_at(2 * m, chunk));
                multiply_quads(sums[m] + n, row.x, row.y, column.x, column.y);
                multiply_quads(sums[m] + n, row.z, row.w, column.z, column.w);
            }
        }
    }

    template <class Total, class Rows>
    DEVICE void add_step(Total (*sums)[BLOCKS][4], Rows row_at, unsigned columns, int first) {
#pragma unroll 1
        for (int chunk = first; chunk < smaller<int>(first + STEP_CHUNKS, CHUNKS); chunk++) {
            add_chunk(When<USES_QUADS>(), sums, row_at, chunk, columns + chunk * 128);
        }
    }

    template <class Rows> DEVICE bool add_in_halves(When<false>, Sums, Rows, unsigned, int) {
        return false;
    }

    // Returns false if a sum overflows.
    template <class Rows>
    DEVICE bool add_in_halves(When<true>, Sums sums, Rows row_at, unsigned columns, int first) {
        unsigned pairs[STRIPS][BLOCKS][4] = {};
        add_step(pairs, row_at, columns, first);
        return add_pairs_if_finite<STRIPS, BLOCKS>(sums, pairs);
    }

    // For any left matrix: row_at(i, chunk) is that chunk's address in row 8 * i + given_row().
    template <class Rows> METHOD void add_rows(Sums sums, Rows row_at, int right_offset) const {
        const unsigned columns = right + right_offset;
#pragma unroll 1
        for (int first = 0; first < CHUNKS; first += STEP_CHUNKS) {
            if (!add_in_halves(When<USES_HALF2>(), sums, row_at, columns, first)) {
                add_step(sums, row_at, columns, first);
            }
        }
    }

    METHOD void add(Sums sums, int left_offset, int right_offset) const {
        const auto row_at = [&](int i, int chunk) {
            return left + left_offset + i * 8 * LINE_BYTES + chunk * 16;
        };
        add_rows(sums, row_at, right_offset);
    }
#endif

    METHOD void aim(unsigned rows, int first_strip, unsigned columns, int first_column) {
        left =
            kept(rows + first_strip * STRIP_BYTES + given_row() * LINE_BYTES + given_chunk() * 16);
        aim_right(columns, first_column);
    }
};

#endif
