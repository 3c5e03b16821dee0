// Copies the data, unless the result is in its place, and merges updates into it. Threads meet only
// in integer atomics whose outcome is the same in any order:
//
// - To replace, the updates of a place elect the last among them, which alone writes.
// - Floats are added in fixed point, 31 bits below the largest update of each element. That is
//   closer than adding them one by one.
// - What cannot be merged so is taken in order, each place by one thread.
//
// A launch makes one pass, but the first copies too. If it has one block, it can make them all.
//
// Args has:
//   THREADS; PASSES, a bit for each ScatterPass; MOVES_ROWS; the types Element and Operation
//   int elects(): whether there is an election. Sums are then kept by update, and not by element.
//   int outer(), places(), count(), inner(), blocks(); int owners() of each line, for IN_ORDER
//   Element *result(); const Element *data(), null for zeros, and *updates()
//   const long long *indices()
//   int *winners(); int *magnitudes(); long long *sums(); each null unless the passes use it
#ifndef THIMBLE_SCATTER_CU
#define THIMBLE_SCATTER_CU

#include "team.cuh"

enum ScatterPass {
    COPY,
    CLEAR,
    ELECT,
    REPLACE,
    MEASURE,
    ACCUMULATE,
    FINISH_SUMS,
    MERGE_AT_ONCE,
    IN_ORDER
};

struct Replace {
    template <class Element> DEVICE Element join(Element /*own*/, Element update) {
        return update;
    }
};

DEVICE void merge_atomically(long long *own, long long update, Sum /*operation*/) {
    atomicAdd((unsigned long long *)own, (unsigned long long)update);
}

DEVICE void merge_atomically(long long *own, long long update, Least /*operation*/) {
    atomicMin(own, update);
}

DEVICE void merge_atomically(long long *own, long long update, Greatest /*operation*/) {
    atomicMax(own, update);
}

// It orders the two zeros too, and all NaNs are one.
template <class Operation>
DEVICE void merge_atomically(float *own, float update, Operation /*operation*/) {
    const int bits = __float_as_int(update == update ? update : not_a_number());
    for (int seen = __float_as_int(*own), expected = ~seen; seen != expected;) {
        const float old = __int_as_float(seen);
        const bool wins = old == update ? Operation::join((long long)seen, (long long)bits) != seen
                                        : old == old && Operation::join(old, update) != old;
        expected = seen;
        seen = wins ? atomicCAS((int *)own, expected, bits) : seen;
    }
}

template <class Args> struct ScatterBody {
    template <ScatterPass PASS> struct Pass {};
    enum : int {
        INFINITE = 0x7f800000 // as a magnitude
    };

    // Where one update goes.
    struct Target {
        int update;
        int row;     // its position along the count
        int column;  // along the inner axis
        int element; // of the result
        int winner;  // the place of its election
    };

    DEVICE unsigned elements(const Args &args) {
        return args.outer() * args.places() * args.inner();
    }

    // Negative if it is out of range.
    DEVICE int place_of(const Args &args, long long index) {
        index += index < 0 ? args.places() : 0;
        return index >= 0 && index < args.places() ? (int)index : -1;
    }

    DEVICE int slot_of(const Args &args, const Target &to) {
        return args.elects() ? to.update + (args.winners()[to.winner] - to.row) * args.inner()
                             : to.element;
    }

    // The power of two that takes a magnitude to just below 2^31.
    DEVICE int scale_of(int magnitude) {
        return 157 - (magnitude >> 23);
    }

    DEVICE void visit(const Args &args, const Target &to, Pass<CLEAR> /*pass*/) {
        if (args.elects() && (!Args::MOVES_ROWS || to.column == 0)) {
            args.winners()[to.winner] = 0;
        }
        if (args.sums()) {
            args.magnitudes()[to.update] = 0;
            args.sums()[to.update] = 0;
        }
    }

    DEVICE void visit(const Args &args, const Target &to, Pass<ELECT> /*pass*/) {
        if (!Args::MOVES_ROWS || to.column == 0) {
            atomicMax(args.winners() + to.winner, to.row);
        }
    }

    DEVICE void visit(const Args &args, const Target &to, Pass<REPLACE> /*pass*/) {
        if (args.winners()[to.winner] == to.row) {
            args.result()[to.element] = args.updates()[to.update];
        }
    }

    DEVICE void visit(const Args &args, const Target &to, Pass<MEASURE> /*pass*/) {
        atomicMax(args.magnitudes() + slot_of(args, to),
                  __float_as_int(args.updates()[to.update]) & 0x7fffffff);
    }

    // Beside an infinity nothing else counts, so each half of the sum counts those of one sign.
    DEVICE void visit(const Args &args, const Target &to, Pass<ACCUMULATE> /*pass*/) {
        const int slot = slot_of(args, to);
        const int magnitude = args.magnitudes()[slot];
        const float update = args.updates()[to.update];
        const long long term =
            magnitude < INFINITE
                ? llrintf(ldexpf(update, scale_of(magnitude)))
                : (long long)(update == infinity()) + ((long long)(update == -infinity()) << 32);
        merge_atomically(args.sums() + slot, term, Sum());
    }

    DEVICE void visit(const Args &args, const Target &to, Pass<FINISH_SUMS> /*pass*/) {
        const int magnitude = args.magnitudes()[to.update];
        if (magnitude == 0) {
            return;
        }
        const long long sum = args.sums()[to.update];
        const float infinities = ((int)sum ? infinity() : 0) - (sum >> 32 ? infinity() : 0);
        args.result()[to.element] += magnitude < INFINITE ? ldexpf((float)sum, -scale_of(magnitude))
                                     : magnitude == INFINITE ? infinities
                                                             : not_a_number();
    }

    DEVICE void visit(const Args &args, const Target &to, Pass<MERGE_AT_ONCE> /*pass*/) {
        merge_atomically(args.result() + to.element, args.updates()[to.update],
                         typename Args::Operation());
    }

    template <ScatterPass PASS>
    DEVICE void sweep(const Args &args, unsigned block, Pass<PASS> pass) {
        const unsigned inner = args.inner();
        if ((PASS == CLEAR || PASS == FINISH_SUMS) && !args.elects()) {
            // Each element has a sum of its own, so it stands in for an update.
            for (unsigned at = block * Args::THREADS + threadIdx.x; at < elements(args);
                 at += args.blocks() * Args::THREADS) {
                visit(args, {(int)at, 0, 0, (int)at, 0}, pass);
            }
            return;
        }
        const unsigned total = args.outer() * args.count() * inner;
        for (unsigned update = block * Args::THREADS + threadIdx.x; update < total;
             update += args.blocks() * Args::THREADS) {
            const unsigned line = update / inner;
            const int place = place_of(args, args.indices()[Args::MOVES_ROWS ? line : update]);
            if (place >= 0) {
                const int row = line / args.count() * args.places() + place;
                const int element = row * inner + update % inner;
                visit(args,
                      {(int)update, (int)(line % args.count()), (int)(update % inner), element,
                       Args::MOVES_ROWS ? row : element},
                      pass);
            }
        }
    }

    DEVICE void sweep(const Args &args, unsigned block, Pass<COPY> /*pass*/) {
        typedef typename Args::Element Element;
        constexpr unsigned LANES = sizeof(uint4) / sizeof(Element);
        const unsigned vectors = elements(args) / LANES;
        const unsigned thread = block * Args::THREADS + threadIdx.x;
#pragma unroll 4
        for (unsigned at = thread; at < vectors; at += args.blocks() * Args::THREADS) {
            ((uint4 *)args.result())[at] = read_vector<uint4>(args.data(), at * LANES, args.data());
        }
        const unsigned last = vectors * LANES + thread;
        if (last < elements(args)) {
            args.result()[last] = args.data() ? args.data()[last] : Element();
        }
    }

    // The owners of a line are a power of two. Each reads all of its indices.
    DEVICE void sweep(const Args &args, unsigned block, Pass<IN_ORDER> /*pass*/) {
        const int thread = block * Args::THREADS + threadIdx.x;
        if (thread >= args.outer() * args.owners() * args.inner()) {
            return;
        }
        const int column = thread % args.inner();
        const int owner = thread / args.inner() % args.owners();
        const int outer = thread / args.inner() / args.owners();
#pragma unroll 4
        for (int row = 0; row < args.count(); row++) {
            const int line = outer * args.count() + row;
            const int update = line * args.inner() + column;
            const int place = place_of(args, args.indices()[Args::MOVES_ROWS ? line : update]);
            if (place >= 0 && (place & (args.owners() - 1)) == owner) {
                auto *own = args.result() + (outer * args.places() + place) * args.inner() + column;
                *own = Args::Operation::join(*own, args.updates()[update]);
            }
        }
    }

    template <ScatterPass PASS> DEVICE void make(const Args &, unsigned, When<false> /*wanted*/) {
    }

    template <ScatterPass PASS>
    DEVICE void make(const Args &args, unsigned block, When<true> /*wanted*/) {
        sweep(args, block, Pass<PASS>());
        if (Args::PASSES >> PASS > 1) {
            block_barrier();
        }
    }

    template <ScatterPass PASS> DEVICE void make(const Args &args, unsigned block) {
        make<PASS>(args, block, When<(Args::PASSES >> PASS & 1) != 0>());
    }
};

template <class Args> DEVICE void run_scatter(const Args &args, unsigned block, char * /*shared*/) {
    typedef ScatterBody<Args> Body;
    Body::template make<COPY>(args, block);
    Body::template make<CLEAR>(args, block);
    Body::template make<ELECT>(args, block);
    Body::template make<REPLACE>(args, block);
    Body::template make<MEASURE>(args, block);
    Body::template make<ACCUMULATE>(args, block);
    Body::template make<FINISH_SUMS>(args, block);
    Body::template make<MERGE_AT_ONCE>(args, block);
    Body::template make<IN_ORDER>(args, block);
}

#endif
