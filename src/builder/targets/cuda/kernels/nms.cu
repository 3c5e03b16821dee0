// Non-maximum suppression. A list is the scores of one class of one batch. Its candidates, the
// boxes that pass the threshold, are listed, and then sorted by sort.cu. One block sweeps them a
// tile at a time, and a last launch joins the lists' picks.
//
// The sweep's work grows with candidates times picks. So where lists are few and long, the whole
// GPU first notes each candidate's rivals: some of the earlier ones that overlap it. If that is all
// of them, or one of them is kept, the sweep need compare no boxes.
//
// Args has:
//   THREADS; IS_CENTERED; IS_PADDED; static constexpr NmsPass pass()
//   int lists(), classes(), length(), most(), candidates(), and noted(): those that may get rivals
//   bool passes(float score); float iou_threshold(); long long limit()
//   these arrays, where a pass uses them: boxes(), scores(), picks(), total(), and as scratch
//   counts(), order(), rivals(), kept_counts(), kept(), kept_boxes()
#ifndef THIMBLE_NMS_CU
#define THIMBLE_NMS_CU

#include "scan.cu"

enum NmsPass {
    FILTER_SCORES,
    NOTE_RIVALS,
    SWEEP_CANDIDATES,
    JOIN_PICKS
};

template <class Args> struct NmsBody {
    template <NmsPass PASS> struct In {};

    enum : int {
        THREADS = Args::THREADS,
        WORDS = THREADS / 32, // of a bit for each candidate of a tile
        TEAM = 16,            // threads that compare one candidate with others
        TEAMS = THREADS / TEAM,
        RIVALS = 14, // a record has these, and then two more words
        FOUND = RIVALS,
        IS_KEPT,
        RECORD
    };

    const Args &args;
    int list;

    METHOD int *order() const {
        return args.order() + list * args.length();
    }

    METHOD int candidate_count() const {
        return smaller(args.counts()[list], args.candidates());
    }

    METHOD int *record_of(int place) const {
        return args.rivals() + (list * args.noted() + place) * RECORD;
    }

    // The low corner in x and y, and the high one in z and w.
    METHOD float4 corners_of(int box) const {
        const float *at = args.boxes() + 4LL * (list / args.classes() * args.length() + box);
        const float a = at[0];
        const float b = at[1];
        const float c = at[2];
        const float d = at[3];
        if (Args::IS_CENTERED) {
            return make_float4(a - c / 2, b - d / 2, a + c / 2, b + d / 2);
        }
        return make_float4(a >= c ? c : a, b >= d ? d : b, a >= c ? a : c, b >= d ? b : d);
    }

    // In ONNX Runtime's arithmetic, which fuses nothing. Few pairs get as far as the division.
    DEVICE bool overlap(float4 a, float4 b, float threshold) {
        const float height = fminf(a.z, b.z) - fmaxf(a.x, b.x);
        const float width = fminf(a.w, b.w) - fmaxf(a.y, b.y);
        if (!((height > 0) & (width > 0))) {
            return false;
        }
        const float common = height * width;
        const float both = __fadd_rn((a.z - a.x) * (a.w - a.y), (b.z - b.x) * (b.w - b.y));
        const float either = __fadd_rn(both, -common);
        return common >= 0.999F * threshold * either && common / either > threshold;
    }

    METHOD void run(unsigned block, char *shared, In<FILTER_SCORES> /*pass*/) {
        constexpr int LOADS = 16;
        list = block;
        const float *scores = args.scores() + list * args.length();
        unsigned *count = (unsigned *)shared;
        if (threadIdx.x == 0) {
            *count = 0;
        }
        block_barrier();
        for (int first = threadIdx.x; first < args.length(); first += LOADS * THREADS) {
            bool passes[LOADS];
            unsigned own = 0;
#pragma unroll
            for (int i = 0; i < LOADS; i++) {
                const int box = first + i * THREADS;
                passes[i] =
                    args.passes(scores[smaller(box, args.length() - 1)]) & (box < args.length());
                own += passes[i];
            }
            unsigned place = own > 0 ? atomicAdd(count, own) : 0;
#pragma unroll
            for (int i = 0; i < LOADS; i++) {
                if (passes[i]) {
                    order()[place++] = first + i * THREADS;
                }
            }
        }
        block_barrier();
        if (threadIdx.x == 0) {
            args.counts()[list] = *count;
        }
    }

    // Which rivals are noted depends on timing, but the picks do not.
    METHOD void run(unsigned block, char *shared, In<NOTE_RIVALS> /*pass*/) {
        const int blocks = (args.noted() + TEAMS - 1) / TEAMS;
        list = block / blocks;
        const int first = (blocks - 1 - block % blocks) * TEAMS; // the longest jobs start first
        const int end = smaller(smaller(candidate_count(), args.noted()), first + TEAMS);
        if (first >= end) {
            return;
        }
        float4 *tile = (float4 *)shared;
        unsigned *found = (unsigned *)(tile + THREADS) + threadIdx.x / TEAM;
        const int member = threadIdx.x % TEAM;
        const int place = first + threadIdx.x / TEAM;
        const float threshold = args.iou_threshold();
        const float4 own = corners_of(order()[smaller(place, end - 1)]);
        float4 next = corners_of(order()[smaller<int>(threadIdx.x, end - 1)]);
        if (member == 0) {
            *found = 0;
        }
        bool has_room = place < end;
        for (int start = 0; start < end; start += THREADS) {
            tile[threadIdx.x] = next;
            block_barrier();
            next = corners_of(order()[smaller<int>(start + THREADS + threadIdx.x, end - 1)]);
            const int earlier = has_room ? smaller<int>(place - start, THREADS) : 0;
#pragma unroll 4
            for (int i = member; i < earlier; i += TEAM) {
                if (overlap(own, tile[i], threshold) && has_room) {
                    const unsigned slot = atomicAdd(found, 1U);
                    has_room = slot < RIVALS;
                    if (has_room) {
                        record_of(place)[slot] = start + i;
                    }
                }
            }
            block_barrier();
            has_room = has_room && *found <= RIVALS;
        }
        if (member == 0 && place < end) {
            record_of(place)[FOUND] = *found;
        }
    }

    // ---- The sweep ----

    struct Tile {
        float4 boxes[THREADS];
        unsigned rivals[WORDS][THREADS]; // a bit for each earlier one in the tile that overlaps
        unsigned hits[THREADS];          // not 0 if a pick of an earlier tile overlaps
        int doubtful[THREADS];           // those whose rivals are not all known
        unsigned kept[WORDS];
        unsigned dropped[WORDS];
        int warp_totals[WORDS];
        unsigned doubtful_count;
    };

    METHOD float4 *kept_boxes() const {
        return (float4 *)args.kept_boxes() + list * args.most();
    }

    // Returns whether the record settles all that the candidate needs.
    METHOD bool read_rivals(Tile &tile, int start) const {
        const int *record = record_of(start + threadIdx.x);
        const int count = record[FOUND];
        int rivals[RIVALS];
#pragma unroll
        for (int i = 0; i < RIVALS; i++) {
            rivals[i] = i < count ? record[i] - start : THREADS;
        }
        unsigned hits = 0;
#pragma unroll
        for (int i = 0; i < RIVALS; i++) {
            hits |= rivals[i] < 0 ? record_of(start + rivals[i])[IS_KEPT] : 0;
        }
#pragma unroll
        for (int i = 0; i < RIVALS; i++) {
            if (count <= RIVALS && (unsigned)rivals[i] < THREADS) {
                tile.rivals[rivals[i] / 32][threadIdx.x] |= 1U << rivals[i] % 32;
            }
        }
        tile.hits[threadIdx.x] = hits;
        return hits || count <= RIVALS;
    }

    // It mostly waits for memory. So loads go in batches, and fewer candidates get larger teams.
    METHOD void compare_with_picks(Tile &tile, int kept) const {
        constexpr int LOADS = 4;
        const float threshold = args.iou_threshold();
        const int count = tile.doubtful_count;
        int team = TEAM;
        while (team < THREADS && 2 * team * count <= THREADS) {
            team *= 2;
        }
        for (int k = threadIdx.x / team; k < count; k += THREADS / team) {
            const int own = tile.doubtful[k];
            const float4 box = tile.boxes[own];
            bool is_hit = false;
#pragma unroll 1
            for (int first = threadIdx.x % team; first < kept && !is_hit; first += LOADS * team) {
                float4 picks[LOADS];
#pragma unroll
                for (int i = 0; i < LOADS; i++) {
                    picks[i] = kept_boxes()[smaller(first + i * team, kept - 1)];
                }
#pragma unroll
                for (int i = 0; i < LOADS; i++) {
                    is_hit |= overlap(box, picks[i], threshold);
                }
            }
            if (is_hit) {
                atomicAdd(&tile.hits[own], 1U);
            }
        }
        block_barrier();
    }

    METHOD void compare_within_tile(Tile &tile) const {
        const float threshold = args.iou_threshold();
        const int member = threadIdx.x % TEAM;
        const int count = tile.doubtful_count;
        for (int k = threadIdx.x / TEAM; k < count; k += TEAMS) {
            const int own = tile.doubtful[k];
            const float4 box = tile.boxes[own];
            const int earlier = tile.hits[own] ? 0 : own;
#pragma unroll 4
            for (int i = member; i < earlier; i += TEAM) {
                if (overlap(box, tile.boxes[i], threshold)) {
                    atomicAdd(&tile.rivals[i / 32][own], 1U << i % 32);
                }
            }
        }
        block_barrier();
    }

    // In each round, those with a kept rival are dropped, and those with only dropped ones are
    // kept.
    METHOD bool is_kept(Tile &tile, bool exists) const {
        const unsigned bit = 1U << threadIdx.x % 32;
        unsigned rivals[WORDS];
#pragma unroll
        for (int word = 0; word < WORDS; word++) {
            rivals[word] = tile.rivals[word][threadIdx.x];
        }
        const bool is_out = !exists || tile.hits[threadIdx.x];
        bool is_open = true;
        for (;;) {
            unsigned kept = is_out;
            unsigned standing = 0;
            unsigned decided = ~0U;
#pragma unroll
            for (int word = 0; word < WORDS; word++) {
                kept |= rivals[word] & tile.kept[word];
                standing |= rivals[word] & ~tile.dropped[word];
                decided &= tile.kept[word] | tile.dropped[word];
            }
            if (decided == ~0U) {
                return tile.kept[threadIdx.x / 32] & bit;
            }
            block_barrier();
            if (is_open && (kept || !standing)) {
                atomicAdd((kept ? tile.dropped : tile.kept) + threadIdx.x / 32, bit);
                is_open = false;
            }
            block_barrier();
        }
    }

    METHOD void run(unsigned block, char *shared, In<SWEEP_CANDIDATES> /*pass*/) {
        Tile &tile = *(Tile *)shared;
        list = block;
        const int count = candidate_count();
        const int limit = (int)larger(smaller<long long>(args.limit(), args.most()), 0LL);
        int kept = 0;
        for (int start = 0; start < count && kept < limit; start += THREADS) {
            const int place = start + threadIdx.x;
            const bool is_noted = place < count && place < args.noted();
            const int box = order()[smaller(place, count - 1)];
            const float4 corners = corners_of(box);
            tile.hits[threadIdx.x] = 0;
#pragma unroll
            for (int word = 0; word < WORDS; word++) {
                tile.rivals[word][threadIdx.x] = 0;
            }
            if (threadIdx.x < WORDS) {
                tile.kept[threadIdx.x] = tile.dropped[threadIdx.x] = 0;
            }
            if (threadIdx.x == 0) {
                tile.doubtful_count = 0;
            }
            block_barrier();
            if (place < count && !(is_noted && read_rivals(tile, start))) {
                tile.doubtful[atomicAdd(&tile.doubtful_count, 1U)] = threadIdx.x;
            }
            tile.boxes[threadIdx.x] = corners;
            block_barrier();
            compare_with_picks(tile, kept);
            compare_within_tile(tile);

            const int stays = is_kept(tile, place < count);
            const auto picks = scan_block<Sum, THREADS>(stays, 0, (char *)tile.warp_totals);
            if (is_noted) {
                record_of(place)[IS_KEPT] = stays;
            }
            if (stays && kept + picks.before < limit) {
                args.kept()[list * args.most() + kept + picks.before] = box;
                kept_boxes()[kept + picks.before] = corners;
            }
            kept += picks.all;
        }
        if (threadIdx.x == 0) {
            args.kept_counts()[list] = smaller(kept, limit);
        }
    }

    // Args also has int lists_each(). There is a block even if there is no list.
    METHOD void run(unsigned block, char *shared, In<JOIN_PICKS> /*pass*/) {
        const int first = block * args.lists_each();
        const int end = smaller(first + args.lists_each(), args.lists());
        if (block > 0 && first >= end) {
            return;
        }
        int before = first * args.most();
        if (!Args::IS_PADDED) {
            int own = 0;
            for (int earlier = threadIdx.x; earlier < first; earlier += THREADS) {
                own += args.kept_counts()[earlier];
            }
            before = scan_block<Sum, THREADS>(own, 0, shared).all;
        }
        for (list = first; list < end; list++) {
            const int kept = args.kept_counts()[list];
            const int count = Args::IS_PADDED ? args.most() : kept;
#pragma unroll 1
            for (int i = threadIdx.x; i < count; i += THREADS) {
                long long *pick = args.picks() + 3LL * (before + i);
                pick[0] = list / args.classes();
                pick[1] = list % args.classes();
                pick[2] = i < kept ? args.kept()[list * args.most() + i] : -1;
            }
            before += count;
        }
        if (threadIdx.x == 0 && end == args.lists()) {
            *args.total() = before;
        }
    }
};

template <class Args> DEVICE void run_nms(const Args &args, unsigned block, char *shared) {
    typedef NmsBody<Args> Body;
    Body{args, 0}.run(block, shared, typename Body::template In<Args::pass()>());
}

#endif
