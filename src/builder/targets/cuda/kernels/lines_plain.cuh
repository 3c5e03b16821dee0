// Plain arithmetic for attention_lines.cu. A team of PIECES threads takes a key and its value at a
// time, each thread one piece, and keeps sums of its own for every row.
//
// Args has read_key and read_value, like read_query.
#ifndef THIMBLE_LINES_PLAIN_CUH
#define THIMBLE_LINES_PLAIN_CUH

#include "lines_task.cuh"

template <class Args> struct PlainLines {
    enum : int {
        ROWS = Args::ROWS,
        TEAM = Args::PIECES,
        TEAMS = Args::THREADS / TEAM,
        TEAM_KEYS = Args::STEP / TEAMS
    };

    struct alignas(16) Piece {
        float lanes[PIECE_LANES];
    };

    typedef StagedLines<Args, Piece> Staged;

    struct Lines {
        Piece keys[TEAM_KEYS];
        Piece values[TEAM_KEYS];
    };

    struct Running {
        KeySpan keys[ROWS];
        Piece queries[ROWS];
        float greatest[ROWS];
        float totals[ROWS];
        float sums[ROWS][PIECE_LANES];
    };

    DEVICE Piece piece_of(const float *lanes) {
        return Piece{
            {lanes[0], lanes[1], lanes[2], lanes[3], lanes[4], lanes[5], lanes[6], lanes[7]}};
    }

    DEVICE int piece() {
        return threadIdx.x % TEAM;
    }

    DEVICE int key_of(int first, int index) {
        return first + index * TEAMS + threadIdx.x / TEAM;
    }

    DEVICE void read(const Args &args, const LinesTask &task, int first, Lines &lines) {
#pragma unroll
        for (int i = 0; i < TEAM_KEYS; i++) {
            const bool exists = task.reads(key_of(first, i));
            const int key = exists ? key_of(first, i) : 0;
            args.read_key(task.batch, key, piece(), task.past, exists, lines.keys[i].lanes);
            args.read_value(task.batch, key, piece(), task.past, exists, lines.values[i].lanes);
        }
    }

    DEVICE void take_new(const LinesTask &task, int first, const Staged &staged, Lines &lines) {
#pragma unroll
        for (int i = 0; i < TEAM_KEYS; i++) {
            if (task.makes(key_of(first, i))) {
                lines.keys[i] = staged.keys[key_of(first, i) - task.past][piece()];
                lines.values[i] = staged.values[key_of(first, i) - task.past][piece()];
            }
        }
    }

    DEVICE void start(const Args &args, const LinesTask &task, Running &running) {
        const bool has_sinks = Args::HAS_SINK && task.split == 0 && threadIdx.x < TEAM;
#pragma unroll
        for (int row = 0; row < ROWS; row++) {
            running.keys[row] = keys_of_row(args, task.batch, task.row(row));
            running.greatest[row] = has_sinks ? args.sink(task.batch, task.row(row)) : -infinity();
            running.totals[row] = has_sinks ? 1 : 0;
        }
    }

    DEVICE void take_queries(const Staged &staged, Running &running) {
#pragma unroll
        for (int row = 0; row < ROWS; row++) {
            running.queries[row] = staged.queries[row][piece()];
        }
    }

    DEVICE float dot(const Piece &query, const Piece &key) {
        float sum = 0;
#pragma unroll
        for (int lane = 0; lane < PIECE_LANES; lane++) {
            sum = fmaf(query.lanes[lane], key.lanes[lane], sum);
        }
#pragma unroll
        for (int mask = 1; mask < TEAM; mask *= 2) {
            sum += exchange(sum, mask);
        }
        return sum;
    }

    DEVICE void raise_greatest(Running &running, int row, float greatest) {
        const float fading = weight_of(running.greatest[row], greatest);
        running.greatest[row] = greatest;
        running.totals[row] *= fading;
#pragma unroll
        for (int lane = 0; lane < PIECE_LANES; lane++) {
            running.sums[row][lane] *= fading;
        }
    }

    DEVICE void attend(const Args &args, const LinesTask &task, int first, const Lines &lines,
                       Running &running) {
#pragma unroll
        for (int row = 0; row < ROWS; row++) {
            float scores[TEAM_KEYS];
            float greatest = running.greatest[row];
#pragma unroll
            for (int i = 0; i < TEAM_KEYS; i++) {
                scores[i] =
                    score_within(args, task, task.row(row), running.keys[row], key_of(first, i),
                                 dot(running.queries[row], lines.keys[i]));
                greatest = fmaxf(greatest, scores[i]);
            }
            raise_greatest(running, row, greatest);
#pragma unroll
            for (int i = 0; i < TEAM_KEYS; i++) {
                const float weight = weight_of(scores[i], greatest);
                running.totals[row] += weight;
#pragma unroll
                for (int lane = 0; lane < PIECE_LANES; lane++) {
                    running.sums[row][lane] =
                        fmaf(weight, lines.values[i].lanes[lane], running.sums[row][lane]);
                }
            }
        }
    }

    DEVICE float total_of_teams(float value) {
#pragma unroll
        for (int mask = TEAM; mask < 32; mask *= 2) {
            value += exchange(value, mask);
        }
        return value;
    }

    DEVICE void leave_parts(Running &running, RowPart<Args> *of_warp) {
#pragma unroll
        for (int row = 0; row < ROWS; row++) {
            float greatest = running.greatest[row];
#pragma unroll
            for (int mask = TEAM; mask < 32; mask *= 2) {
                greatest = fmaxf(greatest, exchange(greatest, mask));
            }
            raise_greatest(running, row, greatest);
            const float total = total_of_teams(running.totals[row]);
#pragma unroll
            for (int lane = 0; lane < PIECE_LANES; lane++) {
                const float sum = total_of_teams(running.sums[row][lane]);
                if (threadIdx.x % 32 < TEAM) {
                    of_warp[row].sums[piece() * PIECE_LANES + lane] = sum;
                }
            }
            if (threadIdx.x % 32 == 0) {
                of_warp[row].greatest = greatest;
                of_warp[row].total = total;
            }
        }
    }
};

#endif
