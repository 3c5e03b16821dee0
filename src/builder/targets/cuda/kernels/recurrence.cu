// A recurrent layer. A block, or a cluster of them, takes a few items of the batch through all the
// steps of one direction. A team of threads has all the gates of one unit, so it keeps that unit's
// state in registers, and only the hidden state goes through shared memory.
//
// Args has:
//   THREADS; TEAM, with a TEAM_STRIDE of 1; CLUSTER; ITEMS
//   CELL, GATES, UNITS, DIRECTIONS and IS_REVERSED; int steps() and batch(); as in
//   format/algorithm.h DEPTH, the units padded to a multiple of 4 * TEAM HELD, how many of a
//   thread's quads of weights stay in registers for each gate float activate(int which, float x)
//   const float or Half *weights(), as [direction, gate, DEPTH / 4, UNITS, 4]
//   const float *sums(); const float *bias(), *hidden() and *cell(), and const long long
//   *lengths(), which may be null; float *sequence(), *last_hidden() and *last_cell()
#ifndef THIMBLE_RECURRENCE_CU
#define THIMBLE_RECURRENCE_CU

#include "team.cuh"
#include "tile.cuh"

// As in format/algorithm.h.
enum RecurrentCell {
    CELL_RNN,
    CELL_GRU,
    CELL_GRU_RESET_LAST,
    CELL_LSTM
};

DEVICE float4 read_quad(const float *weights, int quad) {
    return ((const float4 *)weights)[quad];
}

DEVICE float4 read_quad(const ShortFloat *weights, int quad) {
    const uint2 words = ((const uint2 *)weights)[quad];
    return make_float4(short_float_in(words, 0), short_float_in(words, 1), short_float_in(words, 2),
                       short_float_in(words, 3));
}

template <class Args> struct RecurrenceBody {
    enum : int {
        CELL = Args::CELL,
        ITEMS = Args::ITEMS,
        UNITS = Args::UNITS,
        QUADS = Args::DEPTH / 4 / Args::TEAM, // of one thread, for each gate
        OWN_UNITS = Args::THREADS / Args::TEAM,
        STATE = ITEMS * Args::DEPTH,
        MOST_GATES = 4
    };
    typedef float Sums[MOST_GATES][ITEMS];

    const Args &args;
    float *states; // two, which take turns
    int turn;
    int rank;
    int direction;
    int first_item;
    int unit;    // spare threads repeat the last
    bool writes; // one thread for each unit
    float4 held[Args::GATES][Args::HELD + 1];

    // Spare items repeat the last too.
    METHOD int item_of(int i) const {
        return smaller(first_item + i, args.batch() - 1);
    }

    METHOD int state_offset(int i) const {
        return (direction * args.batch() + item_of(i)) * UNITS + unit;
    }

    METHOD int time_of(int step) const {
        return direction || Args::IS_REVERSED ? args.steps() - 1 - step : step;
    }

    METHOD bool runs_at(int i, int time) const {
        return !args.lengths() || time < args.lengths()[item_of(i)];
    }

    METHOD float4 read_weights(int gate, int quad) const {
        const int row = (direction * Args::GATES + gate) * (Args::DEPTH / 4) + quad * Args::TEAM +
                        threadIdx.x % Args::TEAM;
        return read_quad(args.weights(), row * UNITS + unit);
    }

    METHOD void read_sums(int step, Sums &given) const {
#pragma unroll
        for (int i = 0; i < ITEMS; i++) {
            const int row =
                (time_of(step) * args.batch() + item_of(i)) * Args::DIRECTIONS + direction;
#pragma unroll
            for (int gate = 0; gate < Args::GATES; gate++) {
                given[gate][i] = args.sums()[(row * Args::GATES + gate) * UNITS + unit];
            }
        }
    }

    // Makes these values of all the units the left side of the next product.
    METHOD void publish(const float *values) {
        turn ^= 1;
        float *state = states + turn * STATE;
#pragma unroll
        for (int i = 0; i < ITEMS && writes; i++) {
            state[i * Args::DEPTH + unit] = values[i];
        }
        Cluster<Args::CLUSTER>::barrier();
        if (Args::CLUSTER > 1) {
            for (int at = threadIdx.x; at < STATE; at += Args::THREADS) {
                const int owner = at % Args::DEPTH / OWN_UNITS;
                if (owner != rank && at % Args::DEPTH < UNITS) {
                    state[at] = *(const float *)Cluster<Args::CLUSTER>::shared_of(
                        (const char *)(state + at), owner);
                }
            }
            block_barrier();
        }
    }

    template <int FIRST, int END, bool IS_HELD>
    METHOD void multiply_quad(int quad, Sums &sums) const {
        const float4 *state = (const float4 *)(states + turn * STATE) + threadIdx.x % Args::TEAM;
#pragma unroll
        for (int gate = FIRST; gate < END; gate++) {
            const float4 w = IS_HELD ? held[gate][quad] : read_weights(gate, quad);
#pragma unroll
            for (int i = 0; i < ITEMS; i++) {
                const float4 x = state[i * (Args::DEPTH / 4) + quad * Args::TEAM];
                sums[gate][i] =
                    fmaf(x.w, w.w, fmaf(x.z, w.z, fmaf(x.y, w.y, fmaf(x.x, w.x, sums[gate][i]))));
            }
        }
    }

    template <int FIRST, int END> METHOD void multiply(Sums &sums) const {
#pragma unroll
        for (int quad = 0; quad < Args::HELD; quad++) {
            multiply_quad<FIRST, END, true>(quad, sums);
        }
#pragma unroll 2
        for (int quad = Args::HELD; quad < QUADS; quad++) {
            multiply_quad<FIRST, END, false>(quad, sums);
        }
#pragma unroll
        for (int gate = FIRST; gate < END; gate++) {
            join_team<Sum, ITEMS>(args, sums[gate], nullptr);
        }
    }

    METHOD float open(int activation, int gate, int i, const Sums &given, const Sums &sums) const {
        return args.activate(activation, given[gate][i] + sums[gate][i]);
    }

    METHOD void multiply_state(const Sums &given, const float *hidden, Sums &sums) {
        publish(hidden);
        multiply<0, CELL == (int)CELL_GRU ? 2 : Args::GATES>(sums);
        if (CELL == (int)CELL_GRU) {
            float reset[ITEMS];
#pragma unroll
            for (int i = 0; i < ITEMS; i++) {
                reset[i] = open(0, 1, i, given, sums) * hidden[i];
            }
            publish(reset);
            multiply<Args::GATES - 1, Args::GATES>(sums);
        }
    }

    METHOD void update(int i, const Sums &given, const Sums &sums, float bias, float &hidden,
                       float &cell) const {
        const float first = open(0, 0, i, given, sums);
        if (CELL == (int)CELL_RNN) {
            hidden = first;
        } else if (CELL == (int)CELL_LSTM) {
            cell = open(0, 2, i, given, sums) * cell + first * open(1, 3, i, given, sums);
            hidden = open(0, 1, i, given, sums) * args.activate(2, cell);
        } else {
            const float memory = CELL == (int)CELL_GRU
                                     ? sums[2][i]
                                     : open(0, 1, i, given, sums) * (sums[2][i] + bias);
            hidden = (1 - first) * args.activate(1, given[2][i] + memory) + first * hidden;
        }
    }

    METHOD void take_steps(float *hidden, float *cell) {
        const float bias = args.bias() ? args.bias()[direction * UNITS + unit] : 0;
        Sums given = {};
        if (ITEMS == 1 && args.steps() > 0) {
            read_sums(0, given);
        }
        for (int step = 0; step < args.steps(); step++) {
            // One item's step is shorter than a read from memory, so that is begun a step ahead.
            Sums ahead = {};
            read_sums(smaller(step + (ITEMS == 1), args.steps() - 1), ITEMS == 1 ? ahead : given);
            Sums sums = {};
            multiply_state(given, hidden, sums);
#pragma unroll
            for (int i = 0; i < ITEMS; i++) {
                const bool runs = runs_at(i, time_of(step));
                if (runs) {
                    update(i, given, sums, bias, hidden[i], cell[i]);
                }
                if (writes && first_item + i < args.batch()) {
                    const int start = time_of(step) * Args::DIRECTIONS * args.batch() * UNITS;
                    args.sequence()[start + state_offset(i)] = runs ? hidden[i] : 0;
                }
            }
#pragma unroll
            for (int gate = 0; gate < Args::GATES; gate++) {
                given[gate][0] = ahead[gate][0];
            }
        }
    }

    // An item of length 0 starts with zeros, so that it ends with them.
    METHOD void run() {
        for (int at = threadIdx.x; at < 2 * STATE; at += Args::THREADS) {
            states[at] = 0;
        }
#pragma unroll
        for (int i = 0; i < Args::GATES * Args::HELD; i++) {
            held[i % Args::GATES][i / Args::GATES] = read_weights(i % Args::GATES, i / Args::GATES);
        }
        float hidden[ITEMS];
        float cell[ITEMS];
#pragma unroll
        for (int i = 0; i < ITEMS; i++) {
            hidden[i] = args.hidden() && runs_at(i, 0) ? args.hidden()[state_offset(i)] : 0;
            cell[i] = args.cell() && runs_at(i, 0) ? args.cell()[state_offset(i)] : 0;
        }
        block_barrier();
        take_steps(hidden, cell);
#pragma unroll
        for (int i = 0; i < ITEMS; i++) {
            if (writes && first_item + i < args.batch()) {
                args.last_hidden()[state_offset(i)] = hidden[i];
                args.last_cell()[state_offset(i)] = cell[i];
            }
        }
        Cluster<Args::CLUSTER>::barrier(); // the others may still be reading this block's state
    }
};

template <class Args> DEVICE void run_recurrence(const Args &args, unsigned block, char *shared) {
    const int rank = block % Args::CLUSTER;
    const int tile = block / Args::CLUSTER;
    const int unit = (rank * Args::THREADS + threadIdx.x) / Args::TEAM;
    RecurrenceBody<Args> body = {args,
                                 (float *)shared,
                                 0,
                                 rank,
                                 tile % Args::DIRECTIONS,
                                 tile / Args::DIRECTIONS * Args::ITEMS,
                                 smaller<int>(unit, Args::UNITS - 1),
                                 unit < Args::UNITS && threadIdx.x % Args::TEAM == 0,
                                 {}};
    body.run();
}

#endif
