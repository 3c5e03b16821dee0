// What every family's body is written with.
//
// The body of the family NAME, in NAME.cu, is
//
//     template <class Args> DEVICE void run_NAME(const Args &args, unsigned block, char *shared);
//
// It does the work of one block. Args is generated for a layer: constants are in capitals, sizes
// that may depend on the shapes are methods that return an int, and other methods load and store.
// The top of each file lists what it needs.
//
// Constants in a class are enumerators, because NVRTC gives every `static constexpr` a place in the
// GPU's memory and a symbol in the engine, even if nothing reads it.
//
// One kernel may call several bodies, if they have the same THREADS. Every thread of the block must
// make each call. `shared` is aligned to 1024 bytes, and may be given to another body after a
// barrier. So a body reads neither blockIdx nor shared_memory(), and keeps its names in a class.
#ifndef THIMBLE_BODY_CUH
#define THIMBLE_BODY_CUH

#include "scalar.cuh"

#define METHOD __device__ __forceinline__

// A kernel that spills is compiled again with HAS_SPILLED, since it would rather be slower than
// have a stack. It then has room for fewer blocks, by its launch bounds, and holds less through its
// loops.
#ifndef HAS_SPILLED
#define HAS_SPILLED 0
#endif
#define RESIDENT_BLOCKS(count) (HAS_SPILLED ? 1 : (count))

// For indices that may as well be worked out again in each round of an outer loop.
template <bool IS_THRIFTY = false> DEVICE unsigned thread_number() {
    unsigned thread = threadIdx.x;
    if (IS_THRIFTY || HAS_SPILLED) {
        keep_packed(thread);
    }
    return thread;
}

// C++14 has no `if constexpr`, so overloads on When<true> and When<false> take its place.
template <bool CONDITION> struct When {};

template <bool CONDITION, class Then, class Else> struct Conditional { typedef Then Type; };
template <class Then, class Else> struct Conditional<false, Then, Else> { typedef Else Type; };
template <bool CONDITION, class Then, class Else>
using Either = typename Conditional<CONDITION, Then, Else>::Type;

// The entry calls it, unless the body has weights to ask for first. Until then the kernels before
// may still be running, so a thread may write nothing, read only weights, and must not return.
DEVICE void wait_for_turn() {
    wait_for_earlier_kernels();
    let_next_kernel_start();
}

#endif
