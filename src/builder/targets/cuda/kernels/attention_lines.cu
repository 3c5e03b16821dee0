// Attention for a few queries, which goes from the cache straight into registers. In plain
// arithmetic it also takes many, where there are no tiles for those.
//
// A block has ROWS rows that share their keys, and meets STEP of those at a time. Several blocks
// may split the keys. Each then leaves a part, and the last to finish joins them in order.
//
// Args has what softmax.cuh needs, what lines_mma.cuh or else lines_plain.cuh does, and:
//   USES_MMA, ROWS, STEP
//   PIECES                  of eight elements, that cover a query, a key or a value
//   int rows(), int columns()
//   void read_query(int batch, int row, int piece, int past, int exists, float *lanes)
//   void store(int batch, int row, int column, float sum)
//   int old_keys()          those that can be read, and the `past` of the functions like the above
//   APPENDS                 the others are computed here. Then it has int new_keys(), and
//                           make_key, make_value, append_key and append_value, like read_query
//   READS_EARLY             nothing that this run computes is needed to read the old keys
//   MAY_SPLIT, int splits() the blocks of a tile. It may then have float *parts(), and
//                           int *tickets(), which has a 0 for each tile before and after
#ifndef THIMBLE_ATTENTION_LINES_CU
#define THIMBLE_ATTENTION_LINES_CU

#include "lines_mma.cuh"
#include "lines_plain.cuh"

template <class Args> struct AttentionLinesBody {
    enum : int {
        THREADS = Args::THREADS,
        WARPS = THREADS / 32,
        ROWS = Args::ROWS,
        STEP = Args::STEP,
        PIECES = Args::PIECES,
        WIDTH = PIECES * PIECE_LANES
    };

    typedef Either<Args::USES_MMA, MmaLines<Args>, PlainLines<Args>> Arithmetic;
    typedef typename Arithmetic::Staged Staged;
    typedef RowPart<Args> Part;

    struct Shared {
        Staged staged;
        Part of_warps[WARPS][ROWS];
        int ticket;
    };

    struct Joined {
        float sum;
        float greatest;
        float total;
    };

    DEVICE LinesTask task_of(const Args &args, unsigned block) {
        const unsigned row_tiles = (args.rows() + ROWS - 1) / ROWS;
        LinesTask task;
        task.tile = block / args.splits();
        task.split = block % args.splits();
        task.batch = task.tile / row_tiles;
        task.first_row = task.tile % row_tiles * ROWS;
        task.last_row = args.rows() - 1;
        task.past = args.old_keys();
        task.has_any_keys = args.keys() > 0;
        KeySpan all = {args.keys(), 0};
#pragma unroll
        for (int row = 0; row < ROWS; row++) {
            all = covering(all, keys_of_row(args, task.batch, task.row(row)));
        }
        all.end = larger(all.end, all.first);
        const unsigned steps = (all.end - all.first + STEP - 1) / STEP;
        const unsigned own = larger(1U, (steps + args.splits() - 1) / args.splits());
        task.splits = Args::MAY_SPLIT ? larger(1U, (steps + own - 1) / own) : 1;
        task.keys.first = all.first + task.split * own * STEP;
        task.keys.end = smaller(task.keys.first + (int)own * STEP, all.end);
        return task;
    }

    // ---- Staging. Each kind of line begins at another warp, so their loads overlap. ----

    DEVICE int thread_from_warp(int warp) {
        return (threadIdx.x + THREADS - warp % WARPS * 32) % THREADS;
    }

    DEVICE void stage_queries(const Args &args, const LinesTask &task, Staged &staged) {
#pragma unroll 1
        for (int i = threadIdx.x; i < ROWS * PIECES; i += THREADS) {
            float lanes[PIECE_LANES];
            args.read_query(task.batch, task.row(i / PIECES), i % PIECES, task.past, 1, lanes);
            staged.queries[i / PIECES][i % PIECES] = Arithmetic::piece_of(lanes);
        }
    }

    // No block reads a new key from the cache, so none has to wait for its store.
    DEVICE void stage_new_lines(When<true>, const Args &args, const LinesTask &task,
                                Staged &staged) {
        const bool stores = task.first_row == 0 && task.split == task.splits - 1;
        const int count = stores || task.keys.end > task.past ? args.new_keys() * PIECES : 0;
        float lanes[PIECE_LANES];
#pragma unroll 1
        for (int i = thread_from_warp(WARPS - 1); i < count; i += THREADS) {
            args.make_key(task.batch, i / PIECES, i % PIECES, task.past, 1, lanes);
            args.append_key(task.batch, i / PIECES, i % PIECES, task.past, stores, lanes);
            staged.keys[i / PIECES][i % PIECES] = Arithmetic::piece_of(lanes);
        }
#pragma unroll 1
        for (int i = thread_from_warp(WARPS * 3 / 4); i < count; i += THREADS) {
            args.make_value(task.batch, i / PIECES, i % PIECES, task.past, 1, lanes);
            args.append_value(task.batch, i / PIECES, i % PIECES, task.past, stores, lanes);
            staged.values[i / PIECES][i % PIECES] = Arithmetic::piece_of(lanes);
        }
    }

    DEVICE void stage_new_lines(When<false>, const Args &, const LinesTask &, Staged &) {
    }

    // ---- Joining ----

    // It asks for AT_ONCE of a row's parts before it waits for any.
    template <int AT_ONCE, class Source>
    DEVICE Joined join_parts(const Source *parts, int count, int column) {
        Joined all = {0, -infinity(), 0};
#pragma unroll 1
        for (int first = 0; first < count; first += AT_ONCE) {
            Joined some[AT_ONCE];
            float greatest = all.greatest;
#pragma unroll
            for (int i = 0; i < AT_ONCE; i++) {
                const Source *part = parts + smaller(first + i, count - 1) * ROWS;
                some[i] = Joined{part->sums[column], part->greatest, part->total};
            }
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

    template <int AT_ONCE, class Source>
    DEVICE void store(const Args &args, const LinesTask &task, const Source *parts, int count) {
#pragma unroll 1
        for (int i = threadIdx.x; i < ROWS * WIDTH; i += THREADS) {
            const int row = task.first_row + i / WIDTH;
            if (row <= task.last_row && i % WIDTH < args.columns()) {
                const Joined all = join_parts<AT_ONCE>(parts + i / WIDTH, count, i % WIDTH);
                const bool is_kept = task.has_any_keys && !args.is_dropped(all.total);
                args.store(task.batch, row, i % WIDTH,
                           is_kept ? quick_divide(all.sum, all.total) : 0);
            }
        }
    }

    DEVICE void join_splits(When<true>, const Args &args, const LinesTask &task, Shared &shared) {
        Part *parts = (Part *)args.parts() + task.tile * args.splits() * ROWS;
#pragma unroll 1
        for (int i = threadIdx.x; i < ROWS * WIDTH; i += THREADS) {
            const Joined own = join_parts<WARPS>(shared.of_warps[0] + i / WIDTH, WARPS, i % WIDTH);
            Part &part = parts[task.split * ROWS + i / WIDTH];
            part.sums[i % WIDTH] = own.sum;
            if (i % WIDTH == 0) {
                part.greatest = own.greatest;
                part.total = own.total;
            }
        }
        block_barrier();
        if (threadIdx.x == 0) {
            shared.ticket = take_ticket(args.tickets() + task.tile, task.splits);
        }
        block_barrier();
        if (shared.ticket == task.splits - 1) {
            store<Args::USES_MMA ? 8 : 16>(args, task, (const volatile Part *)parts, task.splits);
        }
    }

    DEVICE void join_splits(When<false>, const Args &, const LinesTask &, Shared &) {
    }

    DEVICE void run(const Args &args, unsigned block, Shared &shared) {
        if (!Args::READS_EARLY) {
            wait_for_earlier_kernels();
        }
        const LinesTask task = task_of(args, block);
        typename Arithmetic::Lines lines;
        Arithmetic::read(args, task, task.keys.first, lines);
        if (Args::READS_EARLY) {
            wait_for_earlier_kernels();
        }
        if (task.split >= task.splits) {
            return;
        }
        typename Arithmetic::Running running = {};
        stage_queries(args, task, shared.staged);
        stage_new_lines(When<Args::APPENDS>(), args, task, shared.staged);
        Arithmetic::start(args, task, running);
        block_barrier();
        Arithmetic::take_queries(shared.staged, running);
#pragma unroll 1
        for (int first = task.keys.first; first < task.keys.end;) {
            if (Args::APPENDS && first + STEP > task.past) {
                Arithmetic::take_new(task, first, shared.staged, lines);
            }
            Arithmetic::attend(args, task, first, lines, running);
            first += STEP;
            if (first < task.keys.end) {
                Arithmetic::read(args, task, first, lines);
            }
        }
        Arithmetic::leave_parts(running, shared.of_warps[threadIdx.x / 32]);
        block_barrier();
        if (task.splits == 1) {
            store<WARPS>(args, task, shared.of_warps[0], WARPS);
        } else {
            join_splits(When<Args::MAY_SPLIT>(), args, task, shared);
        }
    }
};

template <class Args>
DEVICE void run_attention_lines(const Args &args, unsigned block, char *shared) {
    typedef AttentionLinesBody<Args> Body;
    Body::run(args, block, *(typename Body::Shared *)shared);
}

#endif
