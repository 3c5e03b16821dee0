// What the stages of conv_chain.cu share: a block's place, and how its threads fetch.
//
// A Spot counts from the corner of the launch's window: in results, or in the patches under them.
#ifndef THIMBLE_CHAIN_BLOCK_CUH
#define THIMBLE_CHAIN_BLOCK_CUH

#include "shared_product.cuh"

// Two values as operands, held between 0 and MOST; or with a MOST of 0, only at least 0. Rounding
// first changes nothing, and halves the work.
template <int MOST> DEVICE unsigned clamped_pair(float low, float high) {
#if __CUDA_ARCH__ >= 800
    const unsigned word = rectified_operands(low, high);
    return MOST > 0 ? min_of_operands(word, pair_of(ShortFloat(), MOST, MOST)) : word;
#else
    const float most = MOST > 0 ? MOST : infinity();
    return pair_of(ShortFloat(), min_or_nan(max_or_nan(low, 0.0F), most),
                   min_or_nan(max_or_nan(high, 0.0F), most));
#endif
}

template <int MOST> DEVICE void write_clamped(ShortFloat *place, float a, float b) {
    *(unsigned *)place = clamped_pair<MOST>(a, b);
}

template <int MOST>
DEVICE void write_clamped(ShortFloat *place, float a, float b, float c, float d) {
    *(uint2 *)place = make_uint2(clamped_pair<MOST>(a, b), clamped_pair<MOST>(c, d));
}

template <int MOST>
DEVICE void write_clamped(ShortFloat *place, float a, float b, float c, float d, float e, float f,
                          float g, float h) {
    *(uint4 *)place = make_uint4(clamped_pair<MOST>(a, b), clamped_pair<MOST>(c, d),
                                 clamped_pair<MOST>(e, f), clamped_pair<MOST>(g, h));
}

template <class Args> struct ChainBlock {
    enum : int {
        WARPS = Args::THREADS / 32,
        SLICE_CHUNKS = Args::SLICE / 8,
        FILTERED_LINE = left_line_bytes(SLICE_CHUNKS),

        PATCH_H = (Args::TILE_H - 1) * Args::STRIDE_Y + (Args::TAPS_Y - 1) * Args::DILATION_Y + 1,
        PATCH_W = (Args::TILE_W - 1) * Args::STRIDE_X + (Args::TAPS_X - 1) * Args::DILATION_X + 1,
        // A row's pixels are sorted by their remainder over the stride, so that a tap reads
        // neighbours.
        PHASE_W = (PATCH_W + Args::STRIDE_X - 1) / Args::STRIDE_X,
        PATCH_ROW_BYTES = PHASE_W * Args::STRIDE_X * Args::PIXEL_BYTES,
        PATCH_BYTES = PATCH_H * PATCH_ROW_BYTES,

        // A slice's biases are the depthwise convolution's, and then the expansion's.
        BIAS_CHUNKS = (Args::INPUT_CHUNKS > 0 ? 2 : 1) * Args::SLICE / 4
    };

    char *shared;
    Spot corner; // of the tile
    int first_slice;

    DEVICE ChainBlock numbered(const Args &args, unsigned block, char *shared) {
        const unsigned deep = Args::SLICES / Args::BLOCK_SLICES;
        const unsigned across = (args.width() + Args::TILE_W - 1) / Args::TILE_W;
        const unsigned down = (args.height() + Args::TILE_H - 1) / Args::TILE_H;
        const unsigned band = block / deep / across;
        const Spot corner = {(int)(band / down), (int)(band % down * Args::TILE_H),
                             (int)(block / deep % across * Args::TILE_W)};
        return ChainBlock{shared, corner, (int)(block % deep * Args::BLOCK_SLICES)};
    }

    METHOD unsigned address(int offset) const {
        return shared_address(shared) + offset;
    }

    // Slices take turns in two places.
    METHOD int place_of(int start, int bytes, int slice) const {
        return start + (Args::BLOCK_SLICES > 1 ? (slice - first_slice) % 2U * bytes : 0);
    }

    METHOD const float *biases(int slice) const {
        return (const float *)(shared + place_of(Args::BIASES_AT, BIAS_CHUNKS * 16, slice));
    }

    METHOD Spot in_tile(int y, int x) const {
        return Spot{corner.batch, corner.row + y, corner.pixel + x};
    }

    METHOD Spot in_patch(int y, int x) const {
        return Spot{corner.batch, corner.row * Args::STRIDE_Y + y,
                    corner.pixel * Args::STRIDE_X + x};
    }

    DEVICE unsigned place_in_patch(unsigned y, unsigned x) {
        return y * PATCH_ROW_BYTES +
               (x % Args::STRIDE_X * PHASE_W + x / Args::STRIDE_X) * Args::PIXEL_BYTES;
    }

    DEVICE bool result_exists(const Args &args, Spot spot) {
        return (Args::TILES_FILL_HEIGHT || spot.row < args.height()) &&
               (Args::TILES_FILL_WIDTH || spot.pixel < args.width());
    }

    // The threads take turns at visit(line, chunk).
    template <int LINES, int CHUNKS, class Visit> DEVICE void for_chunks(Visit visit) {
#pragma unroll 4
        for (int first = 0; first < LINES * CHUNKS; first += Args::THREADS) {
            const unsigned item = first + threadIdx.x;
            if (LINES * CHUNKS % Args::THREADS == 0 || item < LINES * CHUNKS) {
                visit(item / CHUNKS, item % CHUNKS);
            }
        }
    }

    // Weights are packed slice after slice, as they lie in shared memory.
    template <int CHUNKS> METHOD void fetch_weights(int start, const void *all, int slice) const {
        const unsigned place = address(place_of(start, CHUNKS * 16, slice)) + threadIdx.x * 16;
        const uint4 *source = (const uint4 *)all + (slice * CHUNKS + threadIdx.x);
#pragma unroll
        for (int first = 0; first < CHUNKS; first += Args::THREADS) {
            if (first + Args::THREADS <= CHUNKS || first + threadIdx.x < CHUNKS) {
                copy_chunk<false>(place + first * 16, Chunk{source + first, 16, false});
            }
        }
    }
};

#endif
