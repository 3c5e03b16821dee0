// The first k items of each row, in order. A block cuts a span of a row down to about k items by
// radix selection, and sorts those into a run. Later launches merge WAYS runs into one, until one
// covers the row. In short rows, each item counts those before it instead.
//
// No two items are equal, since positions break ties. So the order in which atomics hand out slots
// never shows.
//
// Args has:
//   THREADS; CAPACITY, the items that a block can sort; WAYS; static constexpr SortPass pass()
//   LARGEST; NAN_FIRST; SELECTS, if a span may exceed the capacity; WANTS_ONE, if k is at most 1
//   the type Element; Element element(int row, int position, int column); int width()
//   int rows(), wanted() and length(int row); int position(int row, int place)
//   void store(int row, int place, int position)
//   int span(), runs() in a row, and the items that scratch has for each: run_room(), row_room()
//   and, after merging, merged_room(); char *to(); to merge, const char *from()
#ifndef THIMBLE_SORT_CU
#define THIMBLE_SORT_CU

#include "scan.cu"

enum SortPass {
    SORT_BY_COUNTING,
    SORT_SPANS,
    MERGE_RUNS
};

// Keys ascend as their numbers do. Both zeros have one key.
DEVICE unsigned sort_key(float x) {
    const unsigned bits = x == 0 ? 0 : __float_as_uint(x);
    return bits ^ ((0 - (bits >> 31)) | 1U << 31);
}

DEVICE unsigned long long sort_key(double x) {
    const unsigned long long bits = x == 0 ? 0 : __double_as_longlong(x);
    return bits ^ ((0 - (bits >> 63)) | 1ULL << 63);
}

DEVICE unsigned long long sort_key(long long x) {
    return x ^ 1ULL << 63;
}

template <class Args> struct SortBody {
    typedef Either<sizeof(typename Args::Element) == 4, unsigned, unsigned long long> Key;
    template <SortPass PASS> struct In {};

    enum : int {
        THREADS = Args::THREADS,
        BINS_EACH = 4,
        DIGIT_BITS = THREADS >= 512 ? 11 : THREADS >= 256 ? 10 : THREADS >= 128 ? 9 : 8,
        LOADS = 32 / sizeof(Key) // that a thread has in flight
    };

    struct alignas(2 * sizeof(Key)) Item {
        Key key;
        unsigned position;
    };

    struct Shared {
        Item items[2][Args::CAPACITY];
        int warp_totals[THREADS / 32];
        unsigned count;
        unsigned digit; // these three describe the bin of the last item that is wanted
        int before_bin;
        int in_bin;
    };

    // An item is taken if its masked bits do not come after the prefix.
    struct Cut {
        Item mask;
        Item prefix;
    };

    const Args &args;
    int row;

    METHOD Key key(int position, int column) const {
        const auto x = args.element(row, position, column);
        if (x != x) {
            return Args::NAN_FIRST ? 0 : ~(Key)0;
        }
        return Args::LARGEST ? ~sort_key(x) : sort_key(x);
    }

    METHOD Item load(int place) const {
        const int position = args.position(row, place);
        return {args.width() > 0 ? key(position, 0) : 0, (unsigned)position};
    }

    METHOD bool precedes(Item a, Item b) const {
        for (int column = 1; column < args.width() && a.key == b.key && a.position != b.position;
             column++) {
            a.key = key(a.position, column);
            b.key = key(b.position, column);
        }
        return a.key < b.key || (a.key == b.key && a.position < b.position);
    }

    template <class Visit> METHOD void for_own_items(int begin, int end, Visit visit) const {
#pragma unroll 1
        for (int first = begin + threadIdx.x; first < end; first += LOADS * THREADS) {
            Item items[LOADS];
#pragma unroll
            for (int i = 0; i < LOADS; i++) {
                items[i] = load(smaller(first + i * THREADS, end - 1));
            }
#pragma unroll
            for (int i = 0; i < LOADS; i++) {
                if (first + i * THREADS < end) {
                    visit(items[i]);
                }
            }
        }
    }

    // How many items of COUNT sorted runs come before this one. The searches overlap their loads.
    // `step` is the greatest power of two within the room.
    template <int COUNT>
    METHOD int count_before(Item item, const Item *runs, int room, const int *lengths,
                            int step) const {
        int found[COUNT] = {};
        for (; step > 0; step >>= 1) {
            Item probes[COUNT];
#pragma unroll
            for (int i = 0; i < COUNT; i++) {
                probes[i] = item;
                if (found[i] + step <= lengths[i]) {
                    probes[i] = runs[i * room + found[i] + step - 1];
                }
            }
#pragma unroll
            for (int i = 0; i < COUNT; i++) {
                found[i] += precedes(probes[i], item) ? step : 0;
            }
        }
        int total = 0;
#pragma unroll
        for (int i = 0; i < COUNT; i++) {
            total += found[i];
        }
        return total;
    }

    // ---- Selection ----

    METHOD void find_bin(Shared &shared, const unsigned *bins, int wanted) const {
        int own = 0;
#pragma unroll
        for (int i = 0; i < BINS_EACH; i++) {
            own += bins[BINS_EACH * threadIdx.x + i];
        }
        int before = scan_block<Sum, THREADS>(own, 0, (char *)shared.warp_totals).before;
#pragma unroll
        for (int i = 0; i < BINS_EACH; i++) {
            const int count = bins[BINS_EACH * threadIdx.x + i];
            if (before < wanted && wanted <= before + count) {
                shared.digit = BINS_EACH * threadIdx.x + i;
                shared.before_bin = before;
                shared.in_bin = count;
            }
            before += count;
        }
        block_barrier();
    }

    // Fixes one digit after another, of the key and then of the position, until few enough are
    // left.
    METHOD Cut find_cut(Shared &shared, int begin, int end, int wanted) const {
        const int room = smaller<int>(wanted + wanted / 2 + 32, Args::CAPACITY);
        unsigned *bins = (unsigned *)shared.items[1];
        Cut cut = {};
        int key_bits = 8 * sizeof(Key);
        int position_bits = 31;
        int certain = 0;
        for (int taken = end - begin; taken > room;) {
            const bool is_in_key = key_bits > 0;
            const int step = smaller<int>(is_in_key ? key_bits : position_bits, DIGIT_BITS);
            key_bits -= is_in_key ? step : 0;
            position_bits -= is_in_key ? 0 : step;
            const unsigned digits = (1U << step) - 1;
#pragma unroll
            for (int i = 0; i < BINS_EACH; i++) {
                bins[BINS_EACH * threadIdx.x + i] = 0;
            }
            block_barrier();
            for_own_items(begin, end, [&](Item item) {
                if ((item.key & cut.mask.key) == cut.prefix.key &&
                    (item.position & cut.mask.position) == cut.prefix.position) {
                    const unsigned high = is_in_key ? (unsigned)(item.key >> key_bits)
                                                    : item.position >> position_bits;
                    atomicAdd(&bins[high & digits], 1U);
                }
            });
            block_barrier();
            find_bin(shared, bins, wanted - certain);
            if (is_in_key) {
                cut.mask.key |= (Key)digits << key_bits;
                cut.prefix.key |= (Key)shared.digit << key_bits;
            } else {
                cut.mask.position |= digits << position_bits;
                cut.prefix.position |= shared.digit << position_bits;
            }
            certain += shared.before_bin;
            taken = certain + shared.in_bin;
        }
        return cut;
    }

    // Each of these leaves at least the wanted items in items[0], and returns how many it left.
    METHOD int take_by_radix(Shared &shared, int begin, int end, int wanted) const {
        const Cut cut = find_cut(shared, begin, end, wanted);
        if (threadIdx.x == 0) {
            shared.count = 0;
        }
        block_barrier();
        for_own_items(begin, end, [&](Item item) {
            if (!precedes(cut.prefix,
                          {item.key & cut.mask.key, item.position & cut.mask.position})) {
                shared.items[0][atomicAdd(&shared.count, 1U)] = item;
            }
        });
        block_barrier();
        return shared.count;
    }

    // Copying an item whole would keep its padding in registers too.
    METHOD void keep_better(Item &best, Item item) const {
        const bool is_better = precedes(item, best);
        best.key = is_better ? item.key : best.key;
        best.position = is_better ? item.position : best.position;
    }

    METHOD int take_best_of_warps(Shared &shared, int begin, int end) const {
        Item best = {~(Key)0, ~0U - threadIdx.x};
        for_own_items(begin, end, [&](Item item) { keep_better(best, item); });
#pragma unroll
        for (int mask = 1; mask < 32; mask *= 2) {
            typedef Either<sizeof(Key) == 4, int, long long> Signed;
            const Item other = {(Key)exchange((Signed)best.key, mask),
                                exchange_in_warp(best.position, mask)};
            keep_better(best, other);
        }
        if (threadIdx.x % 32 == 0) {
            shared.items[0][threadIdx.x / 32] = best;
        }
        block_barrier();
        return THREADS / 32;
    }

    METHOD int take_all(Shared &shared, int begin, int end) const {
#pragma unroll 4
        for (int place = begin + threadIdx.x; place < end; place += THREADS) {
            shared.items[0][place - begin] = load(place);
        }
        block_barrier();
        return end - begin;
    }

    // ---- Sorting ----

    // A merge sort in which every item finds its own place. Returns where the result is.
    METHOD const Item *sort_taken(Shared &shared, int count) const {
        int side = 0;
#pragma unroll 1
        for (int width = 1; width < count; width *= 2, side ^= 1) {
            const Item *from = shared.items[side];
#pragma unroll 1
            for (int at = threadIdx.x; at < count; at += THREADS) {
                const int other = (at ^ width) & -width;
                const int length = smaller(count - other, width);
                const int place =
                    (at & ~width) + count_before<1>(from[at], from + other, width, &length, width);
                shared.items[side ^ 1][place] = from[at];
            }
            block_barrier();
        }
        return shared.items[side];
    }

    METHOD void put(bool covers_row, int run_start, int place, Item item) const {
        if (covers_row) {
            args.store(row, place, item.position);
        } else {
            ((Item *)args.to())[row * args.row_room() + run_start + place] = item;
        }
    }

    METHOD void run(unsigned block, char *memory, In<SORT_SPANS> /*pass*/) {
        Shared &shared = *(Shared *)memory;
        row = block / args.runs();
        const int length = row < args.rows() ? args.length(row) : 0;
        const int number = block % args.runs();
        const int begin = number * args.span();
        const int end = begin + smaller(args.span(), length - begin);
        const int wanted = smaller(args.wanted(), end - begin);
        if (wanted <= 0) {
            return;
        }
        const int count = !Args::SELECTS    ? take_all(shared, begin, end)
                          : Args::WANTS_ONE ? take_best_of_warps(shared, begin, end)
                                            : take_by_radix(shared, begin, end, wanted);
        const Item *sorted = sort_taken(shared, count);
#pragma unroll 1
        for (int place = threadIdx.x; place < wanted; place += THREADS) {
            put(length <= args.span(), number * args.run_room(), place, sorted[place]);
        }
    }

    METHOD int run_length(int number, int length) const {
        return number < args.runs()
                   ? smaller(smaller(length - number * args.span(), args.span()), args.wanted())
                   : 0;
    }

    METHOD void run(unsigned block, char * /*memory*/, In<MERGE_RUNS> /*pass*/) {
        constexpr int AT_ONCE = (int)Args::WAYS < LOADS ? (int)Args::WAYS : LOADS;
        const unsigned slot = block * THREADS + threadIdx.x;
        const int room = args.run_room();
        const int number = slot / room % args.runs();
        const int at = slot % room;
        row = slot / room / args.runs();
        const int length = row < args.rows() ? args.length(row) : 0;
        if (length <= args.span() || at >= run_length(number, length)) {
            return;
        }
        const Item *runs = (const Item *)args.from() + row * args.row_room();
        const Item item = runs[number * room + at];
        const int group = number / Args::WAYS;
        const int end = smaller<int>((group + 1) * Args::WAYS, args.runs());
        int step = 1;
        while (step <= room / 2) {
            step *= 2;
        }
        int place = at;
#pragma unroll 1
        for (int first = group * Args::WAYS; first < end && place < args.wanted();
             first += AT_ONCE) {
            int lengths[AT_ONCE];
#pragma unroll
            for (int i = 0; i < AT_ONCE; i++) {
                lengths[i] = first + i == number ? 0 : run_length(first + i, length);
            }
            place += count_before<AT_ONCE>(item, runs + first * room, room, lengths, step);
        }
        if (place < args.wanted()) {
            put((length - 1) / Args::WAYS < args.span(), group * args.merged_room(), place, item);
        }
    }

    METHOD void run(unsigned block, char * /*memory*/, In<SORT_BY_COUNTING> /*pass*/) {
        const unsigned slot = block * THREADS + threadIdx.x;
        const int at = slot % args.span();
        row = slot / args.span();
        const int length = row < args.rows() ? args.length(row) : 0;
        if (at >= length) {
            return;
        }
        const Item item = load(at);
        int place = 0;
#pragma unroll 8
        for (int rival = 0; rival < length; rival++) {
            place += precedes(load(rival), item);
        }
        if (place < args.wanted()) {
            args.store(row, place, item.position);
        }
    }
};

template <class Args> DEVICE void run_sort(const Args &args, unsigned block, char *shared) {
    typedef SortBody<Args> Body;
    Body{args, 0}.run(block, shared, typename Body::template In<Args::pass()>());
}

#endif
