// The totals of each channel over a tile that the block has just stored, and reads back from the
// cache. That suits any kernel, however its threads hold their results.
//
// Args has STATISTICS, the number of terms that are reduced. Unless that is 0, it also has:
//   THREADS
//   REGION_H, REGION_W, REGION_CHANNELS   the most that a tile covers
//   TERM_LANES                            the channels that a thread reads at once
//   SPREAD_TERMS     a bit for each term with a second total, of squared distances from its mean
//   GREATEST_TERMS   a bit for each whose total is a maximum, and not a sum
//   TOTALS           of all terms
//   int image_height(), int image_width(), int image_channels()
//   void read_terms(Spot spot, int vector, float *terms)   the lanes of each term in turn
//   float *totals_of(int image, int slice)                 TOTALS rows of all the channels
#ifndef THIMBLE_STATISTICS_CUH
#define THIMBLE_STATISTICS_CUH

#include "body.cuh"

template <class Args, bool = (Args::STATISTICS > 0)> struct Statistics {
    DEVICE void gather_rectangle(const Args &, Spot, int, int, char *) {
    }
    DEVICE void gather_rows(const Args &, int, int, int, int, char *) {
    }
};

// Every thread of the block must make the call. It begins with a barrier, after which `shared` is
// its own.
template <class Args> struct Statistics<Args, true> {
    enum : int {
        TERMS = Args::STATISTICS,
        LANES = Args::TERM_LANES,
        CHANNELS = Args::REGION_CHANNELS,
        ACROSS = CHANNELS / LANES,
        DOWN = Args::THREADS / ACROSS,
        TURNS = (Args::REGION_H * Args::REGION_W + DOWN - 1) / DOWN
    };

    struct Region {
        Spot corner;
        int height;
        int width;
        int slice;
        int first_channel;
        int channels;
    };

    // A spread is summed around a centre, and little is lost to cancellation if that is near the
    // mean, as the median of three terms is.
    struct Totals {
        float centres[TERMS * LANES];
        float sums[TERMS * LANES];
        float squares[TERMS * LANES];
    };

    DEVICE bool has_spread(int term) {
        return (Args::SPREAD_TERMS >> term & 1) != 0;
    }

    DEVICE bool is_greatest(int term) {
        return (Args::GREATEST_TERMS >> term & 1) != 0;
    }

    DEVICE int first_total(int term) {
        return term == 0 ? 0 : 1 + has_spread(0);
    }
    static_assert(TERMS <= 2, "first_total counts one earlier term");

    DEVICE float join(int term, float a, float b) {
        return is_greatest(term) ? max_or_nan(a, b) : a + b;
    }

    DEVICE void read_at(const Args &args, Region region, int y, int x, int channel, float *terms) {
        const Spot spot = {region.corner.batch, region.corner.row + y, region.corner.pixel + x};
        args.read_terms(spot, (unsigned)(region.first_channel + channel) / LANES, terms);
    }

    DEVICE void start(const Args &args, Region region, int channel, Totals &totals) {
        float a[TERMS * LANES];
        float b[TERMS * LANES];
        float c[TERMS * LANES];
        read_at(args, region, region.height / 8, region.width / 8, channel, a);
        read_at(args, region, region.height / 2, region.width * 3 / 8, channel, b);
        read_at(args, region, region.height * 7 / 8, region.width * 7 / 8, channel, c);
#pragma unroll
        for (int i = 0; i < TERMS * LANES; i++) {
            const float median = fmaxf(fminf(a[i], b[i]), fminf(fmaxf(a[i], b[i]), c[i]));
            totals.centres[i] = has_spread(i / LANES) ? median : 0;
            totals.sums[i] = is_greatest(i / LANES) ? -infinity() : 0;
            totals.squares[i] = 0;
        }
    }

    DEVICE void add(const float *terms, Totals &totals) {
#pragma unroll
        for (int i = 0; i < TERMS * LANES; i++) {
            const float distance = terms[i] - totals.centres[i];
            totals.sums[i] = join(i / LANES, totals.sums[i], distance);
            totals.squares[i] += distance * distance;
        }
    }

    // With no branch before them, the reads of a batch of turns are in flight at once.
    DEVICE void add_pixels(const Args &args, Region region, int down, int channel, Totals &totals) {
        constexpr int BATCH = TURNS < 8 / TERMS ? TURNS : 8 / TERMS;
#pragma unroll 1
        for (int first = 0; first < TURNS; first += BATCH) {
            float terms[BATCH][TERMS * LANES];
            bool exists[BATCH];
#pragma unroll
            for (int turn = 0; turn < BATCH; turn++) {
                const unsigned pixel = (first + turn) * DOWN + down;
                const int y = pixel / Args::REGION_W;
                const int x = pixel % Args::REGION_W;
                exists[turn] = y < region.height && x < region.width;
                read_at(args, region, smaller(y, region.height - 1), smaller(x, region.width - 1),
                        channel, terms[turn]);
            }
#pragma unroll
            for (int turn = 0; turn < BATCH; turn++) {
                if (exists[turn]) {
                    add(terms[turn], totals);
                }
            }
        }
    }

    // Shared memory has DOWN rows of channels for each total, and then a row of centres for each
    // term.
    DEVICE void share(const Totals &totals, int down, float *column) {
#pragma unroll
        for (int i = 0; i < TERMS * LANES; i++) {
            const int term = i / LANES;
            float *place = column + (first_total(term) * DOWN + down) * CHANNELS + i % LANES;
            *place = totals.sums[i];
            if (has_spread(term)) {
                place[DOWN * CHANNELS] = totals.squares[i];
            }
            if (has_spread(term) && down == 0) {
                column[(Args::TOTALS * DOWN + term) * CHANNELS + i % LANES] = totals.centres[i];
            }
        }
    }

    DEVICE float join_column(int term, const float *column) {
        float total = column[0];
#pragma unroll 16
        for (int down = 1; down < DOWN; down++) {
            total = join(term, total, column[down * CHANNELS]);
        }
        return total;
    }

    DEVICE void store(const Args &args, Region region, int channel, const float *column) {
        float *place =
            args.totals_of(region.corner.batch, region.slice) + region.first_channel + channel;
        const float count = (float)(region.height * region.width);
#pragma unroll
        for (int term = 0; term < TERMS; term++) {
            const int total = first_total(term);
            float sum = join_column(term, column + total * DOWN * CHANNELS);
            if (has_spread(term)) {
                const float squares = join_column(term, column + (total + 1) * DOWN * CHANNELS);
                place[(total + 1) * args.image_channels()] =
                    max_or_nan(squares - sum / count * sum, 0.0F);
                sum += count * column[(Args::TOTALS * DOWN + term) * CHANNELS];
            }
            place[total * args.image_channels()] = sum;
        }
    }

    DEVICE void gather(const Args &args, Region region, char *shared) {
        const unsigned thread = thread_number();
        const int channel = thread % ACROSS * LANES;
        const int down = thread / ACROSS;
        block_barrier();
        if (down < DOWN && channel < region.channels) {
            Totals totals;
            start(args, region, channel, totals);
            add_pixels(args, region, down, channel, totals);
            share(totals, down, (float *)shared + channel);
        }
        block_barrier();
        for (int own = thread; own < region.channels; own += Args::THREADS) {
            store(args, region, own, (const float *)shared + own);
        }
    }

    // For the tile with this corner. `channels` may count some beyond it.
    DEVICE void gather_rectangle(const Args &args, Spot corner, int first_channel, int channels,
                                 char *shared) {
        const int across = (args.image_width() + Args::REGION_W - 1) / Args::REGION_W;
        const Region region = {corner,
                               smaller<int>(Args::REGION_H, args.image_height() - corner.row),
                               smaller<int>(Args::REGION_W, args.image_width() - corner.pixel),
                               corner.row / Args::REGION_H * across + corner.pixel / Args::REGION_W,
                               first_channel,
                               smaller<int>(CHANNELS, channels)};
        gather(args, region, shared);
    }

    // For a tile of a GEMM, which has `rows` in all. Each image is one line of pixels, and the tile
    // may have parts of several.
    DEVICE void gather_rows(const Args &args, int first_row, int rows, int first_channel,
                            int channels, char *shared) {
        const int pixels = args.image_width();
        const int end = smaller(first_row + Args::REGION_W, rows);
#pragma unroll 1
        for (int row = first_row; row < end;) {
            const int image = (unsigned)row / pixels;
            const int pixel = row - image * pixels;
            const Region region = {{image, 0, pixel},
                                   1,
                                   smaller(end - row, pixels - pixel),
                                   row / Args::REGION_W - (row - pixel) / Args::REGION_W,
                                   first_channel,
                                   smaller<int>(CHANNELS, channels)};
            gather(args, region, shared);
            row += region.width;
        }
    }
};

#endif
