// Which tile of a GEMM a block has, and the way out through shared memory.
//
// Args has an epilogue, as fragments.cuh lists it, and:
//   THREADS
//   TILE_M                a block's rows
//   int rows()
//   ROWS_ARE_WHOLE        TILE_M divides them
//   IS_BATCHED
//   STORES_DOWN_COLUMNS   neighbours in the result's memory belong to different rows
//   SPLIT                 the blocks that divide a tile's depth. They are the kernel's cluster, and
//                         `block % SPLIT` is the rank in it.
#ifndef THIMBLE_TILE_CUH
#define THIMBLE_TILE_CUH

#include "lanes.cuh"
#include "statistics.cuh"

struct Tile {
    int batch;
    int row;
    int column;
    int rank; // in the cluster
};

// Blocks that are close in time share their rows, which keeps the left operand in the cache. So
// that the right one stays there too, a sweep down the rows is only SWEPT tiles wide; 0 means all.
template <int SWEPT = 0, class Args> DEVICE Tile tile_of_block(const Args &args, unsigned block) {
    const unsigned across = (args.columns() + Args::TILE_N - 1) / Args::TILE_N;
    const unsigned down = (args.rows() + Args::TILE_M - 1) / Args::TILE_M;
    Tile tile;
    tile.rank = block % Args::SPLIT;
    tile.batch = Args::IS_BATCHED ? block / Args::SPLIT / (across * down) : 0;
    const unsigned number = block / Args::SPLIT - tile.batch * across * down;
    const unsigned first = SWEPT ? number / (SWEPT * down) * SWEPT : 0;
    const unsigned width = SWEPT ? smaller<unsigned>(SWEPT, across - first) : across;
    tile.row = (number - first * down) / width * Args::TILE_M;
    tile.column = (first + (number - first * down) % width) * Args::TILE_N;
    return tile;
}

template <class Args> DEVICE bool row_exists(const Args &args, int row) {
    return Args::ROWS_ARE_WHOLE || row < args.rows();
}

template <class Args> DEVICE int nearest_row(const Args &args, int row) {
    return Args::ROWS_ARE_WHOLE ? row : smaller(row, args.rows() - 1);
}

// Once the tile is stored, if Args has what statistics.cuh needs. The batch is a convolution's
// group.
template <class Args> DEVICE void gather_statistics(const Args &args, Tile tile, char *shared) {
    if (tile.rank == 0) {
        Statistics<Args>::gather_rows(args, tile.row, args.rows(),
                                      tile.batch * args.columns() + tile.column,
                                      args.columns() - tile.column, shared);
    }
}

// The blocks that share a tile.
#if __CUDA_ARCH__ >= 900
template <int BLOCKS> struct Cluster {
    DEVICE void barrier() {
        cluster_barrier<BLOCKS>();
    }
    DEVICE const char *shared_of(const char *own, int rank) {
        return shared_memory_of(rank) + (own - shared_memory());
    }
};
#else
template <int BLOCKS> struct Cluster;
#endif

template <> struct Cluster<1> {
    DEVICE void barrier() {
        block_barrier();
    }
    DEVICE const char *shared_of(const char *own, int) {
        return own;
    }
};

// Each block has PARTS tiles of sums in shared memory, one for each part of its depth.
template <class Args, class Lanes, int PARTS> struct SharedSums {
    enum : int {
        TILE_M = Args::TILE_M,
        SPLIT = Args::SPLIT,
        STORE_LANES = Args::STORE_LANES,

        // In floats. The padding spreads the rows of a tile of sums over the banks of shared
        // memory.
        STRIDE = Args::TILE_N + 8
    };

    // Shared memory holds a sum in its own type.
    DEVICE float bits_of(float sum) {
        return sum;
    }

    DEVICE float bits_of(int sum) {
        return __int_as_float(sum);
    }

    DEVICE float value_of(float bits) {
        return Args::IS_INT8 ? (float)__float_as_int(bits) : bits;
    }

    // Puts a warp's 16 rows by WIDTH columns into one part's tile of sums.
    template <int WIDTH>
    DEVICE void share(Accumulator<Args> (*sums)[4], char *shared, int part, int row, int column) {
        float *corner = (float *)shared + (part * TILE_M + row + Lanes::row()) * STRIDE + column +
                        Lanes::pair() * 2;
#pragma unroll
        for (int n = 0; n < WIDTH / 8; n++) {
            write_at(corner + n * 8, bits_of(sums[n][0]), bits_of(sums[n][1]));
            write_at(corner + n * 8 + 8 * STRIDE, bits_of(sums[n][2]), bits_of(sums[n][3]));
        }
    }

    enum : int {
        // The threads of a cluster store the tile in turns, each a piece of STORE_LANES columns in
        // each.
        PIECES_ACROSS = Args::TILE_N / STORE_LANES,
        RANK_PIECES = TILE_M * PIECES_ACROSS / SPLIT,
        TURNS = (RANK_PIECES + Args::THREADS - 1) / Args::THREADS
    };

    struct Piece {
        int row;
        int column;
        bool exists;
    };

    DEVICE Piece piece_of_turn(const Args &args, Tile tile, int turn) {
        constexpr bool GOES_DOWN = Args::STORES_DOWN_COLUMNS;
        const unsigned own = turn * Args::THREADS + threadIdx.x;
        const unsigned number = tile.rank * RANK_PIECES + own % RANK_PIECES;
        Piece piece;
        piece.row = GOES_DOWN ? number % TILE_M : number / PIECES_ACROSS;
        piece.column = (GOES_DOWN ? number / TILE_M : number % PIECES_ACROSS) * STORE_LANES;
        piece.exists = own < RANK_PIECES && row_exists(args, tile.row + piece.row) &&
                       (Args::COLUMNS_ARE_WHOLE || tile.column + piece.column < args.columns());
        return piece;
    }

    typedef float Starts[TURNS][STORE_LANES * (1 + Args::EARLY_VALUES)];

    // Reads what the epilogue adds to this thread's pieces. The earlier, the less it is waited for.
    DEVICE void start(const Args &args, Tile tile, Starts starts) {
#pragma unroll
        for (int turn = 0; turn < TURNS; turn++) {
            const Piece piece = piece_of_turn(args, tile, turn);
            const Spot spot = {tile.batch, nearest_row(args, tile.row + piece.row), 0};
            const unsigned column = smaller(tile.column + piece.column, args.columns() - 1);
            args.start_sums(spot, column / STORE_LANES, starts[turn]);
        }
    }

    DEVICE void add_sums(float *lanes, const float *sums) {
#pragma unroll
        for (int lane = 0; lane + 4 <= STORE_LANES; lane += 4) {
            const float4 four = *(const float4 *)(sums + lane);
            lanes[lane] += value_of(four.x);
            lanes[lane + 1] += value_of(four.y);
            lanes[lane + 2] += value_of(four.z);
            lanes[lane + 3] += value_of(four.w);
        }
#pragma unroll
        for (int lane = STORE_LANES / 4 * 4; lane < STORE_LANES; lane++) {
            lanes[lane] += value_of(sums[lane]);
        }
    }

    // Adds up the cluster's tiles of sums, and stores the result.
    DEVICE void store(const Args &args, Tile tile, Starts totals, const char *shared) {
        Cluster<SPLIT>::barrier();
#pragma unroll
        for (int turn = 0; turn < TURNS; turn++) {
            const Piece piece = piece_of_turn(args, tile, turn);
            if (!piece.exists) {
                continue;
            }
#pragma unroll
            for (int part = 0; part < SPLIT * PARTS; part++) {
                const int row = part % PARTS * TILE_M + piece.row;
                const float *sums = (const float *)Cluster<SPLIT>::shared_of(shared, part / PARTS);
                add_sums(totals[turn], sums + row * STRIDE + piece.column);
            }
            args.store_sums(Spot{tile.batch, tile.row + piece.row, 0},
                            (unsigned)(tile.column + piece.column) / STORE_LANES, totals[turn]);
        }
        if (SPLIT > 1) {
            Cluster<SPLIT>::barrier();
        }
    }
};

#endif
