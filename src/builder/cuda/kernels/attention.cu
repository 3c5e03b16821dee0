// softmax(score(queries * keys)) * values on tensor cores, with the scores only ever in registers.
// A warp has 16 queries, and meets the keys WARP_KEYS at a time. It keeps each row's greatest score
// so far, and rescales its sums when that grows. Where queries are few, warps divide the keys too.
//
// Given: what tile.cuh needs, for the product with the values, with TILE_N covering every column;
// TILE_K, covering the queries' depth; KEYS, WARP_KEYS, WARPS_M and WARPS_K; KEYS_RUN_ACROSS and
// VALUES_RUN_ACROSS, as for a right operand; query_chunk, key_chunk, value_chunk and score; and
// is_dropped, which tells from the total of a row's weights that they all count as 0.
#include "panels.cuh"
#include "tile.cuh"

static_assert(THREADS == 32 * WARPS_M * WARPS_K && TILE_M == 16 * WARPS_M, "16 queries a warp");

constexpr int TILE_KEYS = WARP_KEYS * WARPS_K;

typedef Panels<TILE_M, TILE_K / 8> Queries;
typedef Panels<KEYS_RUN_ACROSS ? TILE_K : TILE_KEYS, (KEYS_RUN_ACROSS ? TILE_KEYS : TILE_K) / 8>
    Keys;
typedef Panels<VALUES_RUN_ACROSS ? TILE_KEYS : TILE_N, (VALUES_RUN_ACROSS ? TILE_N : TILE_KEYS) / 8>
    Values;

constexpr int STAGE_BYTES = Keys::BYTES + Values::BYTES;

typedef float Scores[WARP_KEYS / 8][4];

// For a thread's two rows. A total covers only the thread's own keys.
struct Running {
    float greatest[2];
    float totals[2];
    float sums[TILE_N / 8][4];
};

DEVICE void fetch_queries(PARAMETERS, Tile tile, unsigned place) {
#pragma unroll
    for (int turn = 0; turn < Queries::TURNS; turn++) {
        const int row = tile.row + Queries::line(turn);
        const Chunk chunk =
            query_chunk(ARGUMENTS, tile.batch, smaller(row, ROWS - 1), Queries::chunk(turn));
        Queries::fetch(place, turn, only_if(chunk, row < ROWS));
    }
}

DEVICE void fetch_stage(PARAMETERS, Tile tile, int first_key, unsigned stage) {
#pragma unroll
    for (int turn = 0; turn < Keys::TURNS; turn++) {
        const int key =
            KEYS_RUN_ACROSS ? first_key / 8 + Keys::chunk(turn) : first_key + Keys::line(turn);
        const int last = KEYS_RUN_ACROSS ? (KEYS - 1) / 8 : KEYS - 1;
        const int depth = KEYS_RUN_ACROSS ? Keys::line(turn) : Keys::chunk(turn);
        const Chunk chunk = key_chunk(ARGUMENTS, tile.batch, smaller(key, last), depth);
        Keys::fetch(stage, turn, only_if(chunk, key <= last));
    }
#pragma unroll
    for (int turn = 0; turn < Values::TURNS; turn++) {
        const int key = VALUES_RUN_ACROSS ? first_key + Values::line(turn)
                                          : first_key / 8 + Values::chunk(turn);
        const int column = VALUES_RUN_ACROSS ? Values::chunk(turn) : Values::line(turn);
        const int last = VALUES_RUN_ACROSS ? (COLUMNS - 1) / 8 : COLUMNS - 1;
        const Chunk chunk = value_chunk(ARGUMENTS, tile.batch, smaller(column, last), key);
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

DEVICE void multiply_keys(Scores scores, unsigned queries, int row, unsigned keys, int first_key) {
#pragma unroll
    for (int depth = 0; depth < TILE_K; depth += 16) {
        unsigned words[4];
        load_matrices(words, queries + Queries::going_down(row, depth / 8));
#pragma unroll
        for (int key = 0; key < WARP_KEYS; key += 16) {
            multiply_by<Keys, KEYS_RUN_ACROSS>(scores + key / 8, words, keys, first_key + key,
                                               depth);
        }
    }
}

DEVICE int key_of_score(int number) {
    return number / 4 * 8 + threadIdx.x % 4 * 2 + number % 2;
}

DEVICE void finish_scores(PARAMETERS, Scores scores, int batch, int first_row, int first_key) {
    const int lane = threadIdx.x % 32;
#pragma unroll
    for (int i = 0; i < WARP_KEYS / 2; i++) {
        const int row = nearest_row(ARGUMENTS, first_row + lane / 4 + i / 2 % 2 * 8);
        const int key = first_key + key_of_score(i);
        float &sum = scores[i / 4][i % 4];
        sum = score(ARGUMENTS, batch, row, smaller(key, KEYS - 1), sum);
    }
    if (first_key + WARP_KEYS > KEYS) {
#pragma unroll
        for (int i = 0; i < WARP_KEYS / 2; i++) {
            float &sum = scores[i / 4][i % 4];
            sum = first_key + key_of_score(i) < KEYS ? sum : -infinity();
        }
    }
}

DEVICE float neighbour(float value, int mask) {
    return __uint_as_float(exchange_in_warp(__float_as_uint(value), mask));
}

// While every score so far is minus infinity, each weighs 0 and not NaN.
DEVICE float weight_of(float score, float greatest) {
    return __expf(score - (greatest == -infinity() ? 0 : greatest));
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
DEVICE void weigh_row(Running &running, Scores scores, int half) {
    float greatest = running.greatest[half];
#pragma unroll
    for (int i = 0; i < WARP_KEYS / 4; i++) {
        greatest = fmaxf(greatest, scores[i / 2][2 * half + i % 2]);
    }
    greatest = fmaxf(greatest, neighbour(greatest, 1));
    greatest = fmaxf(greatest, neighbour(greatest, 2));

    const float fading = weight_of(running.greatest[half], greatest);
    running.greatest[half] = greatest;
    running.totals[half] *= fading;
    scale_row(running, half, fading);
#pragma unroll
    for (int i = 0; i < WARP_KEYS / 4; i++) {
        float &weight = scores[i / 2][2 * half + i % 2];
        weight = weight_of(weight, greatest);
        running.totals[half] += weight;
    }
}

// Sums lie in a warp's lanes just as a left operand does, so the weights need not move.
DEVICE void multiply_values(Running &running, Scores weights, unsigned values, int first_key) {
#pragma unroll
    for (int key = 0; key < WARP_KEYS; key += 16) {
        unsigned words[4];
#pragma unroll
        for (int i = 0; i < 4; i++) {
            const float *pair = weights[key / 8 + i / 2] + i % 2 * 2;
            words[i] = floats_to_halves(pair[0], pair[1]);
        }
#pragma unroll
        for (int column = 0; column < TILE_N; column += 16) {
            multiply_by<Values, VALUES_RUN_ACROSS>(running.sums + column / 8, words, values, column,
                                                   first_key + key);
        }
    }
}

// Scales each warp's sums so that those of a row's warps add up to its result.
DEVICE void normalize(PARAMETERS, Running &running, int first_row, int part) {
    float2 *rows = (float2 *)((float *)shared_memory() + WARPS_K * TILE_M * SUMS_STRIDE) +
                   first_row + threadIdx.x % 32 / 4;
#pragma unroll
    for (int half = 0; half < 2; half++) {
        float total = running.totals[half];
        total += neighbour(total, 1);
        total += neighbour(total, 2);
        if (threadIdx.x % 4 == 0) {
            rows[part * TILE_M + half * 8] = make_float2(running.greatest[half], total);
        }
    }
    block_barrier();
#pragma unroll
    for (int half = 0; half < 2; half++) {
        float greatest = -infinity();
        float total = 0;
#pragma unroll
        for (int other = 0; other < WARPS_K; other++) {
            greatest = fmaxf(greatest, rows[other * TILE_M + half * 8].x);
        }
#pragma unroll
        for (int other = 0; other < WARPS_K; other++) {
            const float2 theirs = rows[other * TILE_M + half * 8];
            total += theirs.y * weight_of(theirs.x, greatest);
        }
        scale_row(running, half, quick_divide(weight_of(running.greatest[half], greatest), total));
        if (KEYS == 0 || is_dropped(total)) {
            clear_row(running, half);
        }
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, 1) attention(PARAMETERS) {
    const Tile tile = this_tile(ROWS, COLUMNS);
    const int row = threadIdx.x / 32 % WARPS_M * 16;
    const int part = threadIdx.x / 32 / WARPS_M % WARPS_K;
    const unsigned queries = shared_address(shared_memory());
    const unsigned stages = queries + Queries::BYTES;
    Running running = {{-infinity(), -infinity()}};
    if (KEYS > 0) {
        fetch_queries(ARGUMENTS, tile, queries);
    }

    // The first turn only fetches.
#pragma unroll 1
    for (int step = -1; step * TILE_KEYS < KEYS; step++) {
        if (step >= 0) {
            wait_for_copies<0>();
            block_barrier();
        }
        if ((step + 1) * TILE_KEYS < KEYS) {
            fetch_stage(ARGUMENTS, tile, (step + 1) * TILE_KEYS,
                        stages + (step + 1) % 2 * STAGE_BYTES);
        }
        const int first_key = step * TILE_KEYS + part * WARP_KEYS;
        if (step >= 0 && first_key < KEYS) {
            const unsigned stage = stages + step % 2 * STAGE_BYTES;
            Scores scores = {};
            multiply_keys(scores, queries, row, stage, part * WARP_KEYS);
            finish_scores(ARGUMENTS, scores, tile.batch, tile.row + row, first_key);
            weigh_row(running, scores, 0);
            weigh_row(running, scores, 1);
            multiply_values(running, scores, stage + Keys::BYTES, part * WARP_KEYS);
        }
    }

    Starts starts;
    start_tile(ARGUMENTS, tile, starts);
    block_barrier();
    normalize(ARGUMENTS, running, row, part);
    share_sums<TILE_N>(running.sums, part, row, 0);
    store_tile<WARPS_K>(ARGUMENTS, tile, starts);
}
