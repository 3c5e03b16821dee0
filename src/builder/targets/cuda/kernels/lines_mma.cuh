// Tensor cores for attention_lines.cu. The rows are the upper half of a left operand, and a warp
// takes 16 keys at a time. A sum does not care about the order of its terms, nor a row about that
// of its columns, so each lane multiplies whole pieces just as they come from the cache.
//
// Args has key_chunk and value_chunk as for attention.cu, with only the values running across.
#ifndef THIMBLE_LINES_MMA_CUH
#define THIMBLE_LINES_MMA_CUH

#include "chunks.cuh"
#include "lanes.cuh"
#include "lines_task.cuh"

template <class Args> struct MmaLines;

#if __CUDA_ARCH__ >= 750

template <class Args> struct MmaLines {
    enum : int {
        WARPS = Args::THREADS / 32,
        OCTETS = Args::STEP / WARPS / 8, // of a warp's keys, in pairs
        KEY_PIECES = Args::PIECES / 4,   // that a lane has of a line
        VALUE_PIECES = Args::PIECES / 8
    };

    typedef uint4 Piece;
    typedef StagedLines<Args, Piece> Staged;

    // Of each octet, a lane has part of one key and of two values.
    struct Lines {
        Piece keys[OCTETS][KEY_PIECES];
        Piece values[OCTETS][2][VALUE_PIECES];
    };

    // Of the lane's row. The total covers only the lane's own keys.
    struct Running {
        KeySpan keys;
        Piece queries[KEY_PIECES];
        float greatest;
        float total;
        float sums[VALUE_PIECES][PIECE_LANES][4];
    };

    DEVICE Piece piece_of(const float *lanes) {
        const ShortFloat type = {};
        return make_uint4(pair_of(type, lanes[0], lanes[1]), pair_of(type, lanes[2], lanes[3]),
                          pair_of(type, lanes[4], lanes[5]), pair_of(type, lanes[6], lanes[7]));
    }

    DEVICE int octet_start(int first, int octet) {
        return first + (octet / 2 * WARPS + threadIdx.x / 32) * 16 + octet % 2 * 8;
    }

    DEVICE int key_line(int first, int octet) {
        return octet_start(first, octet) + MmaLanes::row();
    }

    DEVICE int value_line(int first, int octet, int index) {
        return octet_start(first, octet) + MmaLanes::pair() * 2 + index;
    }

    DEVICE int key_piece(int index) {
        return index * 4 + MmaLanes::pair();
    }

    DEVICE int value_piece(int index) {
        return index * 8 + MmaLanes::row();
    }

    DEVICE void read(const Args &args, const LinesTask &task, int first, Lines &lines) {
        const int last_piece = (args.columns() - 1) / PIECE_LANES;
#pragma unroll
        for (int octet = 0; octet < OCTETS; octet++) {
#pragma unroll
            for (int i = 0; i < KEY_PIECES; i++) {
                const int key = key_line(first, octet);
                const Chunk chunk =
                    args.key_chunk(task.batch, task.reads(key) ? key : 0, key_piece(i));
                lines.keys[octet][i] = words_of(only_if(chunk, task.reads(key)));
            }
#pragma unroll
            for (int i = 0; i < 2 * VALUE_PIECES; i++) {
                const int key = value_line(first, octet, i % 2);
                const int piece = value_piece(i / 2);
                const Chunk chunk = args.value_chunk(task.batch, smaller(piece, last_piece),
                                                     task.reads(key) ? key : 0);
                lines.values[octet][i % 2][i / 2] =
                    words_of(only_if(chunk, task.reads(key) && piece <= last_piece));
            }
        }
    }

    DEVICE void take_new(const LinesTask &task, int first, const Staged &staged, Lines &lines) {
#pragma unroll
        for (int octet = 0; octet < OCTETS; octet++) {
#pragma unroll
            for (int i = 0; i < KEY_PIECES; i++) {
                const int key = key_line(first, octet);
                if (task.makes(key)) {
                    lines.keys[octet][i] = staged.keys[key - task.past][key_piece(i)];
                }
            }
#pragma unroll
            for (int i = 0; i < 2 * VALUE_PIECES; i++) {
                const int key = value_line(first, octet, i % 2);
                if (task.makes(key)) {
                    lines.values[octet][i % 2][i / 2] =
                        staged.values[key - task.past][value_piece(i / 2)];
                }
            }
        }
    }

    // Lanes beyond the last row repeat it.
    DEVICE int own_row() {
        return smaller<int>(MmaLanes::row(), Args::ROWS - 1);
    }

    DEVICE void start(const Args &args, const LinesTask &task, Running &running) {
        const bool has_sinks = Args::HAS_SINK && task.split == 0 && threadIdx.x < 32;
        running.keys = keys_of_row(args, task.batch, task.row(own_row()));
        running.greatest = has_sinks ? args.sink(task.batch, task.row(own_row())) : -infinity();
        running.total = has_sinks && MmaLanes::pair() == 0 ? 1 : 0;
    }

    DEVICE void take_queries(const Staged &staged, Running &running) {
#pragma unroll
        for (int i = 0; i < KEY_PIECES; i++) {
            running.queries[i] = staged.queries[own_row()][key_piece(i)];
        }
    }

    DEVICE void multiply_upper(float *sums, unsigned left_low, unsigned left_high,
                               unsigned right_low, unsigned right_high) {
        const unsigned left[] = {left_low, 0, left_high, 0};
        const unsigned right[] = {right_low, right_high};
        multiply_matrices(sums, left, right);
    }

    // One column of a lane's two values.
    DEVICE unsigned column_of(const Piece (*values)[VALUE_PIECES], int piece, int lane) {
        return pick_bytes(word_in(values[0][piece], lane / 2), word_in(values[1][piece], lane / 2),
                          lane % 2 ? 0x7632 : 0x5410);
    }

    DEVICE void mix(const Lines &lines, int octet, const unsigned *weights, float fading,
                    Running &running) {
#pragma unroll
        for (int i = 0; i < VALUE_PIECES * PIECE_LANES; i++) {
            const int piece = i / PIECE_LANES;
            const int lane = i % PIECE_LANES;
            float *sums = running.sums[piece][lane];
            sums[0] *= fading;
            sums[1] *= fading;
            multiply_upper(sums, weights[0], weights[1],
                           column_of(lines.values[octet], piece, lane),
                           column_of(lines.values[octet + 1], piece, lane));
        }
    }

    // This octet and the next.
    DEVICE void attend_pair(const Args &args, const LinesTask &task, int first, int octet,
                            const Lines &lines, Running &running) {
        float scores[2][4] = {};
#pragma unroll
        for (int word = 0; word < 4 * KEY_PIECES; word += 2) {
            const Piece query = running.queries[word / 4];
#pragma unroll
            for (int i = 0; i < 2; i++) {
                const Piece key = lines.keys[octet + i][word / 4];
                multiply_upper(scores[i], word_in(query, word % 4), word_in(query, word % 4 + 1),
                               word_in(key, word % 4), word_in(key, word % 4 + 1));
            }
        }
        float greatest = running.greatest;
#pragma unroll
        for (int i = 0; i < 4; i++) {
            float &score = scores[i / 2][i % 2];
            score = score_within(args, task, task.row(own_row()), running.keys,
                                 value_line(first, octet + i / 2, i % 2), score);
            greatest = fmaxf(greatest, score);
        }
        greatest = fmaxf(greatest, exchange(greatest, 1));
        greatest = fmaxf(greatest, exchange(greatest, 2));
        const float fading = weight_of(running.greatest, greatest);
        running.greatest = greatest;
        running.total *= fading;
        unsigned weights[2];
#pragma unroll
        for (int i = 0; i < 2; i++) {
            const float low = weight_of(scores[i][0], greatest);
            const float high = weight_of(scores[i][1], greatest);
            running.total += low + high;
            weights[i] = pair_of(ShortFloat(), low, high);
        }
        mix(lines, octet, weights, fading, running);
    }

    DEVICE void attend(const Args &args, const LinesTask &task, int first, const Lines &lines,
                       Running &running) {
#pragma unroll
        for (int octet = 0; octet < OCTETS; octet += 2) {
            if (octet_start(first, octet) < task.keys.end) {
                attend_pair(args, task, first, octet, lines, running);
            }
        }
    }

    DEVICE void leave_parts(Running &running, RowPart<Args> *of_warp) {
        float total = running.total;
        total += exchange(total, 1);
        total += exchange(total, 2);
        if (MmaLanes::row() >= Args::ROWS) {
            return;
        }
        RowPart<Args> &part = of_warp[MmaLanes::row()];
#pragma unroll
        for (int i = 0; i < 2 * VALUE_PIECES; i++) {
            float *sums = part.sums + (i / 2 * 8 + MmaLanes::pair() * 2 + i % 2) * PIECE_LANES;
#pragma unroll
            for (int lane = 0; lane < PIECE_LANES; lane += 2) {
                write_at(sums + lane, running.sums[i / 2][lane][i % 2],
                         running.sums[i / 2][lane + 1][i % 2]);
            }
        }
        if (MmaLanes::pair() == 0) {
            part.greatest = running.greatest;
            part.total = total;
        }
    }
};

#endif

#endif
