// softmax(score(queries * keys)) * values on tensor cores, with the scores only ever in registers.
// A warp has 16 rows, and meets the keys WARP_KEYS at a time. Where rows are few, warps divide the
// keys too.
//
// Args has what softmax.cuh needs; what tile.cuh needs for the product with the values, whose
// TILE_N covers every column; and:
//   TILE_K                               covers the queries' depth
//   WARP_KEYS, WARPS_M, WARPS_K
//   LAST_KEYS                            a shorter turn, for a warp with no more keys than that
//   KEYS_RUN_ACROSS, VALUES_RUN_ACROSS   as for gemm.cu's right operand
//   Chunk query_chunk(int batch, int row, int depth)
//   Chunk key_chunk(int batch, int key, int depth)
//   Chunk value_chunk(int batch, int column, int key)
#ifndef THIMBLE_ATTENTION_CU
#define THIMBLE_ATTENTION_CU

#include "panels.cuh"
#include "softmax.cuh"
#include "tile.cuh"

template <class Args> struct AttentionBody {
    enum : int {
        TILE_M = Args::TILE_M,
        TILE_N = Args::TILE_N,
        TILE_K = Args::TILE_K,
        WARPS_K = Args::WARPS_K,
        WARP_KEYS = Args::WARP_KEYS,
        KEYS_RUN_ACROSS = Args::KEYS_RUN_ACROSS,
        VALUES_RUN_ACROSS = Args::VALUES_RUN_ACROSS
    };

    static_assert(Args::THREADS == 32 * Args::WARPS_M * WARPS_K && TILE_M == 16 * Args::WARPS_M,
                  "16 queries a warp");

    enum : int {
        TILE_KEYS = WARP_KEYS * WARPS_K
    };

    typedef Panels<Args::THREADS, TILE_M, TILE_K / 8> Queries;
    typedef Panels<Args::THREADS, KEYS_RUN_ACROSS ? TILE_K : TILE_KEYS,
                   (KEYS_RUN_ACROSS ? TILE_KEYS : TILE_K) / 8>
        Keys;
    typedef Panels<Args::THREADS, VALUES_RUN_ACROSS ? TILE_KEYS : TILE_N,
                   (VALUES_RUN_ACROSS ? TILE_N : TILE_KEYS) / 8>
        Values;

    enum : int {
        STAGE_BYTES = Keys::BYTES + Values::BYTES
    };

    typedef SharedSums<Args, MmaLanes, WARPS_K> Parts;
    template <int KEYS> using Scores = float[KEYS / 8][4];

    // For a thread's two rows. A total covers only the thread's own keys.
    struct Running {
        KeySpan keys[2];
        float greatest[2];
        float totals[2];
        float sums[TILE_N / 8][4];
    };

    DEVICE void fetch_queries(const Args &args, Tile tile, unsigned place) {
#pragma unroll
        for (int turn = 0; turn < Queries::TURNS; turn++) {
            const int row = tile.row + Queries::line(turn);
            const Chunk chunk =
                args.query_chunk(tile.batch, smaller(row, args.rows() - 1), Queries::chunk(turn));
            Queries::fetch(place, turn, only_if(chunk, row < args.rows()));
        }
    }

    DEVICE void fetch_stage(const Args &args, Tile tile, int first_key, unsigned stage) {
#pragma unroll
        for (int turn = 0; turn < Keys::TURNS; turn++) {
            const int key =
                KEYS_RUN_ACROSS ? first_key / 8 + Keys::chunk(turn) : first_key + Keys::line(turn);
            const int last = KEYS_RUN_ACROSS ? (args.keys() - 1) / 8 : args.keys() - 1;
            const int depth = KEYS_RUN_ACROSS ? Keys::line(turn) : Keys::chunk(turn);
            const Chunk chunk = args.key_chunk(tile.batch, smaller(key, last), depth);
            Keys::fetch(stage, turn, only_if(chunk, key <= last));
        }
#pragma unroll
        for (int turn = 0; turn < Values::TURNS; turn++) {
            const int key = VALUES_RUN_ACROSS ? first_key + Values::line(turn)
                                              : first_key / 8 + Values::chunk(turn);
            const int column = VALUES_RUN_ACROSS ? Values::chunk(turn) : Values::line(turn);
            const int last = VALUES_RUN_ACROSS ? (args.columns() - 1) / 8 : args.columns() - 1;
            const Chunk chunk = args.value_chunk(tile.batch, smaller(column, last), key);
            Values::fetch(stage + Keys::BYTES, turn, only_if(chunk, column <= last));
        }
        commit_copies();
    }

    // sums += left * 16 columns of a right operand, from `column`, by 16 of its depth.
    template <class Right, bool RUNS_ACROSS>
    DEVICE void multiply_by(float (*sums)[4], const unsigned *left, unsigned right, int column,
                            int depth) {
        unsigned words[4];
        if (RUNS_ACROSS) {
            load_matrices_transposed(words, right + Right::going_down(depth, column / 8));
        } else {
            load_matrices(words, right + Right::going_along(column, depth / 8));
        }
        multiply_matrices(sums[0], left, words);
        multiply_matrices(sums[1], left, words + 2);
    }

    template <int KEYS>
    DEVICE void multiply_keys(Scores<KEYS> scores, unsigned queries, int row, unsigned keys,
                              int first_key) {
#pragma unroll
        for (int depth = 0; depth < TILE_K; depth += 16) {
            unsigned words[4];
            load_matrices(words, queries + Queries::going_down(row, depth / 8));
#pragma unroll
            for (int key = 0; key < KEYS; key += 16) {
                multiply_by<Keys, KEYS_RUN_ACROSS>(scores + key / 8, words, keys, first_key + key,
                                                   depth);
            }
        }
    }

    DEVICE int key_of_score(int number) {
        return number / 4 * 8 + threadIdx.x % 4 * 2 + number % 2;
    }

    DEVICE int own_row(const Args &args, int first_row, int half) {
        return nearest_row(args, first_row + threadIdx.x % 32 / 4 + half * 8);
    }

    template <int KEYS>
    DEVICE void finish_scores(const Args &args, const KeySpan *spans, Scores<KEYS> scores,
                              int batch, int first_row, int first_key) {
#pragma unroll
        for (int i = 0; i < KEYS / 2; i++) {
            const int key = smaller(first_key + key_of_score(i), args.keys() - 1);
            float &sum = scores[i / 4][i % 4];
            sum = args.score(batch, own_row(args, first_row, i / 2 % 2), key, sum);
        }
        if (first_key + KEYS > smaller(spans[0].end, spans[1].end) ||
            (Args::HAS_KEY_RANGE && first_key < larger(spans[0].first, spans[1].first))) {
#pragma unroll
            for (int i = 0; i < KEYS / 2; i++) {
                float &sum = scores[i / 4][i % 4];
                sum = is_within(first_key + key_of_score(i), spans[i / 2 % 2]) ? sum : -infinity();
            }
        }
    }

    // The keys that any of these rows attends to.
    template <int ROWS> DEVICE KeySpan keys_of_rows(const Args &args, int batch, int first_row) {
        if (!Args::HAS_KEY_RANGE) {
            return KeySpan{0, args.keys()};
        }
        KeySpan all = {args.keys(), 0};
#pragma unroll
        for (int row = 0; row < ROWS; row += 32) {
            const int own = nearest_row(args, first_row + (row + threadIdx.x % 32) % ROWS);
            all = covering(all, keys_of_row(args, batch, own));
        }
#pragma unroll
        for (int mask = 1; mask < ROWS && mask < 32; mask *= 2) {
            all = covering(all, KeySpan{exchange(all.first, mask), exchange(all.end, mask)});
        }
        return all.first < all.end ? all : KeySpan{0, 0};
    }

    DEVICE void scale_row(Running &running, int half, float factor) {
#pragma unroll
        for (int n = 0; n < TILE_N / 8; n++) {
            running.sums[n][2 * half] *= factor;
            running.sums[n][2 * half + 1] *= factor;
        }
    }

    DEVICE void clear_row(Running &running, int half) {
#pragma unroll
        for (int n = 0; n < TILE_N / 8; n++) {
            running.sums[n][2 * half] = 0;
            running.sums[n][2 * half + 1] = 0;
        }
    }

    // Turns one row's scores into weights.
    template <int KEYS> DEVICE void weigh_row(Running &running, Scores<KEYS> scores, int half) {
        float greatest = running.greatest[half];
#pragma unroll
        for (int i = 0; i < KEYS / 4; i++) {
            greatest = fmaxf(greatest, scores[i / 2][2 * half + i % 2]);
        }
        greatest = fmaxf(greatest, exchange(greatest, 1));
        greatest = fmaxf(greatest, exchange(greatest, 2));

        const float fading = weight_of(running.greatest[half], greatest);
        running.greatest[half] = greatest;
        running.totals[half] *= fading;
        scale_row(running, half, fading);
#pragma unroll
        for (int i = 0; i < KEYS / 4; i++) {
            float &weight = scores[i / 2][2 * half + i % 2];
            weight = weight_of(weight, greatest);
            running.totals[half] += weight;
        }
    }

    // Sums lie in a warp's lanes just as a left operand does, so the weights need not move.
    template <int KEYS>
    DEVICE void multiply_values(Running &running, Scores<KEYS> weights, unsigned values,
                                int first_key) {
#pragma unroll
        for (int key = 0; key < KEYS; key += 16) {
            unsigned words[4];
#pragma unroll
            for (int i = 0; i < 4; i++) {
                const float *pair = weights[key / 8 + i / 2] + i % 2 * 2;
                words[i] = pair_of(ShortFloat(), pair[0], pair[1]);
            }
#pragma unroll
            for (int column = 0; column < TILE_N; column += 16) {
                multiply_by<Values, VALUES_RUN_ACROSS>(running.sums + column / 8, words, values,
                                                       column, first_key + key);
            }
        }
    }

    // One warp's turn, at the keys from `first_key`. `row` is its first within the tile.
    template <int KEYS>
    DEVICE void attend(const Args &args, Running &running, Tile tile, int row, int first_key,
                       unsigned queries, unsigned stage) {
        const int within = WARPS_K > 1 ? (unsigned)first_key % TILE_KEYS : 0;
        Scores<KEYS> scores = {};
        multiply_keys<KEYS>(scores, queries, row, stage, within);
        finish_scores<KEYS>(args, running.keys, scores, tile.batch, tile.row + row, first_key);
        weigh_row<KEYS>(running, scores, 0);
        weigh_row<KEYS>(running, scores, 1);
        multiply_values<KEYS>(running, scores, stage + Keys::BYTES, within);
    }

    // Scales each warp's sums so that those of a row's warps add up to its result.
    DEVICE void normalize(const Args &args, Running &running, char *shared, int first_row,
                          int part) {
        float2 *rows = (float2 *)((float *)shared + WARPS_K * TILE_M * Parts::STRIDE) + first_row +
                       threadIdx.x % 32 / 4;
#pragma unroll
        for (int half = 0; half < 2; half++) {
            float &total = running.totals[half];
            total += exchange(total, 1);
            total += exchange(total, 2);
            if (WARPS_K > 1 && threadIdx.x % 4 == 0) {
                rows[part * TILE_M + half * 8] = make_float2(running.greatest[half], total);
            }
        }
        if (WARPS_K > 1) {
            block_barrier();
        }
#pragma unroll
        for (int half = 0; half < 2; half++) {
            float share = 1;
            float total = running.totals[half];
            if (WARPS_K > 1) {
                float greatest = -infinity();
#pragma unroll
                for (int other = 0; other < WARPS_K; other++) {
                    greatest = fmaxf(greatest, rows[other * TILE_M + half * 8].x);
                }
                total = 0;
#pragma unroll
                for (int other = 0; other < WARPS_K; other++) {
                    const float2 theirs = rows[other * TILE_M + half * 8];
                    total += theirs.y * weight_of(theirs.x, greatest);
                }
                share = weight_of(running.greatest[half], greatest);
            }
            scale_row(running, half, quick_divide(share, total));
            if (args.keys() == 0 || args.is_dropped(total)) {
                clear_row(running, half);
            }
        }
    }

    DEVICE void start_rows(const Args &args, Running &running, int batch, int first_row, int part) {
        const bool has_sinks = Args::HAS_SINK && part == 0;
#pragma unroll
        for (int half = 0; half < 2; half++) {
            const int row = own_row(args, first_row, half);
            running.keys[half] = keys_of_row(args, batch, row);
            running.greatest[half] = has_sinks ? args.sink(batch, row) : -infinity();
            running.totals[half] = has_sinks && threadIdx.x % 4 == 0 ? 1 : 0;
        }
    }

    DEVICE void run(const Args &args, unsigned block, char *shared) {
        Tile tile = tile_of_block(args, block);
        if (Args::HAS_KEY_RANGE) { // later rows usually have more keys, so they go first
            tile.row = (args.rows() - 1) / TILE_M * TILE_M - tile.row;
        }
        const int row = threadIdx.x / 32 % Args::WARPS_M * 16;
        const int part = threadIdx.x / 32 / Args::WARPS_M % WARPS_K;
        const unsigned queries = shared_address(shared);
        const unsigned stages = queries + Queries::BYTES;
        const KeySpan of_block = keys_of_rows<TILE_M>(args, tile.batch, tile.row);
        const KeySpan of_warp = keys_of_rows<16>(args, tile.batch, tile.row + row);
        const int first_step = of_block.first / TILE_KEYS;
        Running running = {};
        start_rows(args, running, tile.batch, tile.row + row, part);
        if (of_block.end > 0) {
            fetch_queries(args, tile, queries);
        }

        // The first turn only fetches.
#pragma unroll 1
        for (int step = first_step - 1; step * TILE_KEYS < of_block.end; step++) {
            if (step >= first_step) {
                wait_for_copies<0>();
                block_barrier();
            }
            if ((step + 1) * TILE_KEYS < of_block.end) {
                fetch_stage(args, tile, (step + 1) * TILE_KEYS,
                            stages + (step + 1) % 2 * STAGE_BYTES);
            }
            const int first_key = step * TILE_KEYS + part * WARP_KEYS;
            if (first_key + WARP_KEYS <= of_warp.first || first_key >= of_warp.end ||
                !row_exists(args, tile.row + row)) {
                continue;
            }
            const unsigned stage = stages + step % 2 * STAGE_BYTES;
            if ((int)Args::LAST_KEYS < WARP_KEYS && first_key + Args::LAST_KEYS >= of_warp.end) {
                attend<Args::LAST_KEYS>(args, running, tile, row, first_key, queries, stage);
            } else {
                attend<WARP_KEYS>(args, running, tile, row, first_key, queries, stage);
            }
        }

        // Wide sums leave no registers for what the epilogue adds.
        typename Parts::Starts starts;
        if (TILE_N <= 128) {
            Parts::start(args, tile, starts);
        }
        block_barrier();
        normalize(args, running, shared, row, part);
        Parts::template share<TILE_N>(running.sums, shared, part, row, 0);
        if (TILE_N > 128) {
            Parts::start(args, tile, starts);
        }
        Parts::store(args, tile, starts, shared);
    }
};

template <class Args> DEVICE void run_attention(const Args &args, unsigned block, char *shared) {
    AttentionBody<Args>::run(args, block, shared);
}

#endif
