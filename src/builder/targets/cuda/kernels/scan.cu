// Running totals along lines. A long line is cut into parts, a block to each: a first launch finds
// each part's total, and the second starts from those before its own. Where lines are many, each
// has one thread instead. The order of joining depends on the shapes alone.
//
// Args has:
//   THREADS; static constexpr ScanPass pass(); the types Total and Operation; Total neutral()
//   int lines(), length() and parts()
//   Total load(int line, int place)
//   void store(int line, int place, Total term, Total total), which gets the total with its term
//   void finish(Total total), for the last part of each line
//   Total load_part(int part) or void store_part(int part, Total total), counted over all lines
#ifndef THIMBLE_SCAN_CU
#define THIMBLE_SCAN_CU

#include "team.cuh"

enum ScanPass {
    PART_TOTALS,
    WITHIN_PARTS,
    THREAD_TO_A_LINE
};

template <ScanPass PASS> struct Pass {};

enum : int {
    SCAN_ITEMS = 8 // that a thread takes at a time
};

template <class Total> struct Prefix {
    Total before; // of the threads before this one
    Total all;
};

// The whole block must call it. It needs a value of shared memory for each warp.
template <class Operation, int THREADS, class Total>
DEVICE Prefix<Total> scan_block(Total own, Total neutral, char *memory) {
    Prefix<Total> warp = {neutral, own};
#pragma unroll
    for (int mask = 1; mask < 32; mask *= 2) {
        const Total other = exchange(warp.all, mask);
        warp.before = threadIdx.x & mask ? Operation::join(other, warp.before) : warp.before;
        warp.all = Operation::join(warp.all, other);
    }
    Total *shared = (Total *)memory;
    if (threadIdx.x % 32 == 0) {
        shared[threadIdx.x / 32] = warp.all;
    }
    block_barrier();
    Prefix<Total> block = {neutral, neutral};
#pragma unroll
    for (int number = 0; number < THREADS / 32; number++) {
        block.before = number == threadIdx.x / 32 ? block.all : block.before;
        block.all = Operation::join(block.all, shared[number]);
    }
    block_barrier();
    return {Operation::join(block.before, warp.before), block.all};
}

template <class Args> struct Terms {
    typedef typename Args::Total Total;
    Total items[SCAN_ITEMS];

    // Returns their total.
    METHOD Total load(const Args &args, int line, int first, int end) {
        Total total = args.neutral();
#pragma unroll
        for (int i = 0; i < SCAN_ITEMS; i++) {
            items[i] = first + i < end ? args.load(line, first + i) : args.neutral();
            total = Args::Operation::join(total, items[i]);
        }
        return total;
    }

    METHOD Total store(const Args &args, int line, int first, int end, Total total) const {
#pragma unroll
        for (int i = 0; i < SCAN_ITEMS; i++) {
            total = Args::Operation::join(total, items[i]);
            if (first + i < end) {
                args.store(line, first + i, items[i], total);
            }
        }
        return total;
    }
};

struct Part {
    int line;
    int number;
    int begin;
    int end;
};

template <class Args> DEVICE Part part_of_block(const Args &args, unsigned block) {
    constexpr unsigned TILE = Args::THREADS * SCAN_ITEMS;
    const unsigned parts = args.parts();
    const unsigned span = ((args.length() + TILE - 1) / TILE + parts - 1) / parts * TILE;
    const unsigned begin = smaller<unsigned>(block % parts * span, args.length());
    return {(int)(block / parts), (int)(block % parts), (int)begin,
            (int)smaller<unsigned>(begin + span, args.length())};
}

template <class Args>
DEVICE void scan_pass(const Args &args, unsigned block, char *shared, Pass<PART_TOTALS> /*pass*/) {
    typedef typename Args::Operation Operation;
    const Part part = part_of_block(args, block);
    auto total = args.neutral();
#pragma unroll 8
    for (int place = part.begin + threadIdx.x; place < part.end; place += Args::THREADS) {
        total = Operation::join(total, args.load(part.line, place));
    }
    total = scan_block<Operation, Args::THREADS>(total, args.neutral(), shared).all;
    if (threadIdx.x == 0) {
        args.store_part(block, total);
    }
}

template <class Args>
DEVICE void scan_pass(const Args &args, unsigned block, char *shared, Pass<WITHIN_PARTS> /*pass*/) {
    typedef typename Args::Operation Operation;
    const Part part = part_of_block(args, block);
    auto total = args.neutral();
    if (part.number > 0) {
        for (int earlier = threadIdx.x; earlier < part.number; earlier += Args::THREADS) {
            total = Operation::join(total, args.load_part(block - part.number + earlier));
        }
        total = scan_block<Operation, Args::THREADS>(total, args.neutral(), shared).all;
    }
    for (int tile = part.begin; tile < part.end; tile += Args::THREADS * SCAN_ITEMS) {
        const int first = tile + threadIdx.x * SCAN_ITEMS;
        Terms<Args> terms;
        const auto own = terms.load(args, part.line, first, part.end);
        const auto prefix = scan_block<Operation, Args::THREADS>(own, args.neutral(), shared);
        terms.store(args, part.line, first, part.end, Operation::join(total, prefix.before));
        total = Operation::join(total, prefix.all);
    }
    if (threadIdx.x == 0 && part.number == args.parts() - 1) {
        args.finish(total);
    }
}

template <class Args>
DEVICE void scan_pass(const Args &args, unsigned block, char * /*shared*/,
                      Pass<THREAD_TO_A_LINE> /*pass*/) {
    const int line = block * Args::THREADS + threadIdx.x;
    auto total = args.neutral();
#pragma unroll 2
    for (int first = 0; line < args.lines() && first < args.length(); first += SCAN_ITEMS) {
        Terms<Args> terms;
        terms.load(args, line, first, args.length());
        total = terms.store(args, line, first, args.length(), total);
    }
}

template <class Args> DEVICE void run_scan(const Args &args, unsigned block, char *shared) {
    scan_pass(args, block, shared, Pass<Args::pass()>());
}

#endif
