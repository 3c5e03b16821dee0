// Attention in plain arithmetic, which for a few queries takes as long as reading the cache does.
//
// A block has ROWS rows that share their keys. A team of threads takes a key and its value at a
// time, each thread a piece of eight elements, and keeps sums of its own for every row. Several
// blocks may split the keys. Each then leaves a part, and the last to finish joins them in order.
//
// Args has what softmax.cuh needs, and:
//   ROWS, TEAM, TEAM_KEYS   the last is the keys that a team asks for at once
//   int rows(), int columns()
//   void read_query(int batch, int row, int piece, int past, int exists, float *lanes)
//   read_key, read_value    likewise
//   void store(int batch, int row, int column, float sum)
//   int old_keys()          those that can be read, and the `past` of the functions above
//   APPENDS                 the others are computed here. Then it has int new_keys(), and
//                           make_key, make_value, append_key and append_value, like read_key
//   READS_EARLY             nothing that this run computes is needed to read the old keys
//   MAY_SPLIT, int splits() the blocks of a tile. It may then have float *parts(), and
//                           int *tickets(), which has a 0 for each tile before and after
#ifndef THIMBLE_ATTENTION_LINES_CU
#define THIMBLE_ATTENTION_LINES_CU

#include "softmax.cuh"

template <class Args> struct AttentionLinesBody {
    enum : int {
        ROWS = Args::ROWS,
        TEAM = Args::TEAM,
        TEAM_KEYS = Args::TEAM_KEYS,
        TEAMS = Args::THREADS / TEAM,
        WARPS = Args::THREADS / 32,
        STEP = TEAMS * TEAM_KEYS,
        PIECE = 8,
        // A part has a line for each row: its sums, its greatest score and its total.
        WIDTH = TEAM * PIECE,
        LINE = WIDTH + 2,
        PART = ROWS * LINE
    };

    struct Task {
        int tile;
        int batch;
        int first_row;
        int past;
        int split;
        int splits; // that have any keys
        KeySpan keys;
        KeySpan of_rows[ROWS];
    };

    struct Running {
        float queries[ROWS][PIECE];
        float greatest[ROWS];
        float totals[ROWS];
        float sums[ROWS][PIECE];
    };

    template <int COUNT> struct Lines {
        float keys[COUNT][PIECE];
        float values[COUNT][PIECE];
    };

    struct Joined {
        float sum;
        float greatest;
        float total;
    };

    DEVICE int team() {
        return threadIdx.x / TEAM;
    }

    DEVICE int piece() {
        return threadIdx.x % TEAM;
    }

    DEVICE int row_of(const Args &args, const Task &task, int index) {
        return smaller(task.first_row + index, args.rows() - 1);
    }

    DEVICE Task task_of(const Args &args, unsigned block) {
        const unsigned row_tiles = (args.rows() + ROWS - 1) / ROWS;
        Task task;
        task.tile = block / args.splits();
        task.split = block % args.splits();
        task.batch = task.tile / row_tiles;
        task.first_row = task.tile % row_tiles * ROWS;
        task.past = args.old_keys();
        KeySpan all = {task.past, 0};
#pragma unroll
        for (int i = 0; i < ROWS; i++) {
            task.of_rows[i] = keys_of_row(args, task.batch, row_of(args, task, i));
            all = covering(all, task.of_rows[i]);
        }
        all.end = larger(smaller(all.end, task.past), all.first);
        // Joining parts takes longer than a second step.
        const unsigned steps = (all.end - all.first + STEP - 1) / STEP;
        const unsigned own = steps <= 2 ? 2 : (steps + args.splits() - 1) / args.splits();
        task.splits = Args::MAY_SPLIT ? larger(1U, (steps + own - 1) / own) : 1;
        task.keys.first = all.first + task.split * own * STEP;
        task.keys.end = smaller(task.keys.first + (int)own * STEP, all.end);
        return task;
    }

    DEVICE void read_lines(const Args &args, const Task &task, int first, Lines<TEAM_KEYS> &lines) {
#pragma unroll
        for (int i = 0; i < TEAM_KEYS; i++) {
            const int key = first + i * TEAMS + team();
            const bool exists = key < task.keys.end;
            const int line = exists ? key : 0;
            args.read_key(task.batch, line, piece(), task.past, exists, lines.keys[i]);
            args.read_value(task.batch, line, piece(), task.past, exists, lines.values[i]);
        }
    }

    DEVICE void start(const Args &args, const Task &task, Running &running) {
        const bool has_sinks = Args::HAS_SINK && task.split == 0 && team() == 0;
#pragma unroll
        for (int i = 0; i < ROWS; i++) {
            const int row = row_of(args, task, i);
            args.read_query(task.batch, row, piece(), task.past, 1, running.queries[i]);
            running.greatest[i] = has_sinks ? args.sink(task.batch, row) : -infinity();
            running.totals[i] = has_sinks ? 1 : 0;
        }
    }

    DEVICE float dot(const float *query, const float *key) {
        float sum = 0;
#pragma unroll
        for (int lane = 0; lane < PIECE; lane++) {
            sum = fmaf(query[lane], key[lane], sum);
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
        for (int lane = 0; lane < PIECE; lane++) {
            running.sums[row][lane] *= fading;
        }
    }

    // The span is not empty, and the lines are its first keys.
    template <int COUNT>
    DEVICE void attend(const Args &args, const Task &task, KeySpan span, const Lines<COUNT> &lines,
                       Running &running) {
#pragma unroll
        for (int row = 0; row < ROWS; row++) {
            float scores[COUNT];
            float greatest = running.greatest[row];
#pragma unroll
            for (int i = 0; i < COUNT; i++) {
                const int key = span.first + i * TEAMS + team();
                const float score =
                    args.score(task.batch, row_of(args, task, row), smaller(key, span.end - 1),
                               dot(running.queries[row], lines.keys[i]));
                scores[i] =
                    key < span.end && is_within(key, task.of_rows[row]) ? score : -infinity();
                greatest = fmaxf(greatest, scores[i]);
            }
            raise_greatest(running, row, greatest);
#pragma unroll
            for (int i = 0; i < COUNT; i++) {
                const float weight = weight_of(scores[i], greatest);
                running.totals[row] += weight;
#pragma unroll
                for (int lane = 0; lane < PIECE; lane++) {
                    running.sums[row][lane] =
                        fmaf(weight, lines.values[i][lane], running.sums[row][lane]);
                }
            }
        }
    }

    // ---- New keys. No block reads them from the cache, so none has to wait for them. ----

    DEVICE bool takes_new_keys(const Task &task) {
        return task.split == task.splits - 1;
    }

    DEVICE void make_lines(When<true>, const Args &args, const Task &task, Lines<1> &lines) {
        const bool exists = takes_new_keys(task) && team() < args.new_keys();
        const int line = exists ? team() : 0;
        args.make_key(task.batch, line, piece(), task.past, exists, lines.keys[0]);
        args.make_value(task.batch, line, piece(), task.past, exists, lines.values[0]);
    }

    DEVICE void append(When<true>, const Args &args, const Task &task, Lines<1> &lines,
                       Running &running) {
        if (takes_new_keys(task) && (int)threadIdx.x / 32 * 32 < args.new_keys() * TEAM) {
            const bool stores = task.first_row == 0 && team() < args.new_keys();
            args.append_key(task.batch, team(), piece(), task.past, stores, lines.keys[0]);
            args.append_value(task.batch, team(), piece(), task.past, stores, lines.values[0]);
            attend(args, task, KeySpan{task.past, task.past + args.new_keys()}, lines, running);
        }
    }

    DEVICE void make_lines(When<false>, const Args &, const Task &, Lines<1> &) {
    }

    DEVICE void append(When<false>, const Args &, const Task &, Lines<1> &, Running &) {
    }

    // ---- Joining ----

    DEVICE float total_of_teams(float value) {
#pragma unroll
        for (int mask = TEAM; mask < 32; mask *= 2) {
            value += exchange(value, mask);
        }
        return value;
    }

    // Leaves a part for each warp.
    DEVICE void join_teams(Running &running, float *parts) {
        const int lane_in_warp = threadIdx.x % 32;
#pragma unroll
        for (int row = 0; row < ROWS; row++) {
            float greatest = running.greatest[row];
#pragma unroll
            for (int mask = TEAM; mask < 32; mask *= 2) {
                greatest = fmaxf(greatest, exchange(greatest, mask));
            }
            raise_greatest(running, row, greatest);
            float *line = parts + threadIdx.x / 32 * PART + row * LINE;
            const float total = total_of_teams(running.totals[row]);
#pragma unroll
            for (int lane = 0; lane < PIECE; lane += 2) {
                const float even = total_of_teams(running.sums[row][lane]);
                const float odd = total_of_teams(running.sums[row][lane + 1]);
                if (lane_in_warp < TEAM) {
                    write_at(line + piece() * PIECE + lane, even, odd);
                }
            }
            if (lane_in_warp == 0) {
                write_at(line + WIDTH, greatest, total);
            }
        }
    }

    // It asks for AT_ONCE parts before it waits for any.
    template <int AT_ONCE, class Float>
    DEVICE Joined join_parts(const Float *parts, int count, int row, int column) {
        Joined all = {0, -infinity(), 0};
#pragma unroll 1
        for (int first = 0; first < count; first += AT_ONCE) {
            Joined some[AT_ONCE];
#pragma unroll
            for (int i = 0; i < AT_ONCE; i++) {
                const Float *line = parts + smaller(first + i, count - 1) * PART + row * LINE;
                some[i] = Joined{line[column], line[WIDTH], line[WIDTH + 1]};
            }
            float greatest = all.greatest;
#pragma unroll
            for (int i = 0; i < AT_ONCE; i++) {
                greatest = fmaxf(greatest, some[i].greatest);
            }
            const float fading = weight_of(all.greatest, greatest);
            all = Joined{all.sum * fading, greatest, all.total * fading};
#pragma unroll
            for (int i = 0; i < AT_ONCE; i++) {
                const float share = first + i < count ? weight_of(some[i].greatest, greatest) : 0;
                all.sum = fmaf(share, some[i].sum, all.sum);
                all.total = fmaf(share, some[i].total, all.total);
            }
        }
        return all;
    }

    template <int AT_ONCE, class Float>
    DEVICE void store(const Args &args, const Task &task, const Float *parts, int count) {
        const bool has_keys = args.keys() > 0;
        for (int i = threadIdx.x; i < ROWS * WIDTH; i += Args::THREADS) {
            const int row = i / WIDTH;
            const int column = i % WIDTH;
            if (task.first_row + row < args.rows() && column < args.columns()) {
                const Joined all = join_parts<AT_ONCE>(parts, count, row, column);
                const bool is_kept = has_keys && !args.is_dropped(all.total);
                args.store(task.batch, task.first_row + row, column,
                           is_kept ? quick_divide(all.sum, all.total) : 0);
            }
        }
    }

    DEVICE void join_splits(When<true>, const Args &args, const Task &task, float *of_warps) {
        float *parts = args.parts() + task.tile * args.splits() * PART;
        for (int i = threadIdx.x; i < ROWS * WIDTH; i += Args::THREADS) {
            const Joined own = join_parts<WARPS>(of_warps, WARPS, i / WIDTH, i % WIDTH);
            float *line = parts + task.split * PART + i / WIDTH * LINE;
            line[i % WIDTH] = own.sum;
            if (i % WIDTH == 0) {
                write_at(line + WIDTH, own.greatest, own.total);
            }
        }
        int *ticket = (int *)(of_warps + WARPS * PART);
        block_barrier();
        if (threadIdx.x == 0) {
            *ticket = take_ticket(args.tickets() + task.tile, task.splits);
        }
        block_barrier();
        if (*ticket == task.splits - 1) {
            store<16>(args, task, (const volatile float *)parts, task.splits);
        }
    }

    DEVICE void join_splits(When<false>, const Args &, const Task &, float *) {
    }

    DEVICE void run(const Args &args, unsigned block, char *shared) {
        if (!Args::READS_EARLY) {
            wait_for_earlier_kernels();
        }
        const Task task = task_of(args, block);
        Lines<TEAM_KEYS> lines;
        read_lines(args, task, task.keys.first, lines);
        if (Args::READS_EARLY) {
            wait_for_earlier_kernels();
        }
        if (task.split >= task.splits) {
            return;
        }
        Running running = {};
        Lines<1> new_lines;
        start(args, task, running);
        make_lines(When<Args::APPENDS>(), args, task, new_lines);
        append(When<Args::APPENDS>(), args, task, new_lines, running);
#pragma unroll 1
        for (KeySpan span = task.keys; span.first < span.end;) {
            attend(args, task, span, lines, running);
            span.first += STEP;
            if (span.first < span.end) {
                read_lines(args, task, span.first, lines);
            }
        }
        join_teams(running, (float *)shared);
        block_barrier();
        if (task.splits == 1) {
            store<WARPS>(args, task, (const float *)shared, WARPS);
        } else {
            join_splits(When<Args::MAY_SPLIT>(), args, task, (float *)shared);
        }
    }
};

template <class Args>
DEVICE void run_attention_lines(const Args &args, unsigned block, char *shared) {
    AttentionLinesBody<Args>::run(args, block, shared);
}

#endif
