// A few small layers in a row, each of which turns an image's vector into the next by one sum for
// each element. The vectors stay in shared memory. SPLIT blocks share an image's last layer, and
// each computes all of the earlier ones.
//
// Args has THREADS, SPLIT, LAYERS and LONGEST, the most elements in a vector. For each layer L,
// with Layer<L> as the first argument:
//   constexpr int outputs(), lanes(), which are static;   int terms()
//   void read_terms(int image, int term, int vector, const float *input, float *terms)
//       for `lanes` neighbouring outputs
//   void finish(int image, int output, float sum, float *result)
//       The last layer stores its output, and the others put it in the result.
#ifndef THIMBLE_EXCITATION_CU
#define THIMBLE_EXCITATION_CU

#include "body.cuh"

template <int NUMBER> struct Layer {};

template <class Args, int L, bool = (L < Args::LAYERS)> struct Excitation {
    DEVICE void run(const Args &, int, int, float *) {
    }
};

template <class Args, int L> struct Excitation<Args, L, true> {
    enum : int {
        THREADS = Args::THREADS,
        LANES = Args::lanes(Layer<L>()),
        VECTORS = Args::outputs(Layer<L>()) / LANES,
        SPLIT = L + 1 == Args::LAYERS ? Args::SPLIT : 1,
        OWN_VECTORS = (VECTORS + SPLIT - 1) / SPLIT,
        ACROSS = OWN_VECTORS < THREADS ? OWN_VECTORS : THREADS,
        WIDTH = OWN_VECTORS * LANES,

        // The threads that share an output's terms. One adds up their sums.
        MOST_PARTS = 64,
        PARTS = THREADS / ACROSS < MOST_PARTS ? THREADS / ACROSS : MOST_PARTS
    };

    // Every thread has the same rounds and no branch, so the reads of many are in flight at once.
    DEVICE void add_terms(const Args &args, int image, int part, int vector, const float *input,
                          float *sums) {
        const int count = args.terms(Layer<L>());
#pragma unroll 18
        for (int first = 0; first < count; first += PARTS) {
            float terms[LANES];
            args.read_terms(Layer<L>(), image, smaller(first + part, count - 1), vector, input,
                            terms);
#pragma unroll
            for (int lane = 0; lane < LANES; lane++) {
                sums[lane] += first + PARTS <= count || first + part < count ? terms[lane] : 0;
            }
        }
    }

    DEVICE void run(const Args &args, int image, int rank, float *elements) {
        float *partial_sums = elements + Args::LONGEST;
        const int first = SPLIT > 1 ? rank * OWN_VECTORS : 0;
        const int count = smaller<int>(OWN_VECTORS, VECTORS - first);
        const int part = threadIdx.x / ACROSS;
        const int parts = smaller<int>(PARTS, args.terms(Layer<L>()));
        for (int vector = threadIdx.x % ACROSS; part < parts && vector < count; vector += ACROSS) {
            float sums[LANES] = {};
            add_terms(args, image, part, first + vector, elements, sums);
#pragma unroll
            for (int lane = 0; lane < LANES; lane++) {
                partial_sums[part * WIDTH + vector * LANES + lane] = sums[lane];
            }
        }
        block_barrier();
        for (int output = threadIdx.x; output < count * LANES; output += THREADS) {
            float sum = 0;
#pragma unroll 16
            for (int i = 0; i < parts; i++) {
                sum += partial_sums[i * WIDTH + output];
            }
            args.finish(Layer<L>(), image, first * LANES + output, sum, elements);
        }
        block_barrier();
        Excitation<Args, L + 1>::run(args, image, rank, elements);
    }
};

template <class Args> DEVICE void run_excitation(const Args &args, unsigned block, char *shared) {
    Excitation<Args, 0>::run(args, block / Args::SPLIT, block % Args::SPLIT, (float *)shared);
}

#endif
