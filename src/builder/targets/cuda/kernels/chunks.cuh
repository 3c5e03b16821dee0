// Moving an operand's chunks of 16 bytes into shared memory.
#ifndef THIMBLE_CHUNKS_CUH
#define THIMBLE_CHUNKS_CUH

#include "scalar.cuh"

// Where `exists` is false it gives zeros and reads nothing. Reading the last line over and over
// instead would make every block at an edge queue for one address.
template <class Source> DEVICE Source only_if(Source chunk, bool exists) {
    chunk.bytes = exists ? chunk.bytes : 0;
    return chunk;
}

// A chunk that has been computed already may as well be used: its sums are never stored.
DEVICE uint4 only_if(uint4 words, bool) {
    return words;
}

DEVICE unsigned word_of_cut_chunk(Chunk chunk, int index) {
    const unsigned short *halves = (const unsigned short *)chunk.address + 2 * index;
    const unsigned low = chunk.bytes > 4 * index ? halves[0] : 0;
    const unsigned high = chunk.bytes > 4 * index + 2 ? halves[1] : 0;
    return low | high << 16;
}

DEVICE uint4 words_of(Chunk chunk) {
    if (chunk.may_be_cut && chunk.bytes < 16) {
        return make_uint4(word_of_cut_chunk(chunk, 0), word_of_cut_chunk(chunk, 1),
                          word_of_cut_chunk(chunk, 2), word_of_cut_chunk(chunk, 3));
    }
    return read_vector<uint4>((const char *)chunk.address, 0, chunk.bytes > 0);
}

DEVICE uint4 words_of(uint4 words) {
    return words;
}

DEVICE uint2 words_of(NarrowChunk chunk) {
    return read_vector<uint2>((const char *)chunk.address, 0, chunk.bytes > 0);
}

// Two of a word's bytes as halves, divided by 128 so that sums in halves stay in range. The half
// 0x6400 + n is 1024 + n, and flipping a byte's sign bit adds 128: so this is exact.
DEVICE unsigned widen_pair(unsigned word, unsigned selector) {
    if (OPERANDS_ARE_BFLOAT16) {
        return pair_of(Bfloat16(), small_to_float(byte_in<signed char>(word, selector & 3)) / 128,
                       small_to_float(byte_in<signed char>(word, selector >> 8 & 3)) / 128);
    }
    constexpr unsigned ONE_128TH = 0x20002000;
    constexpr unsigned MINUS_NINE = 0xc880c880;
    return multiply_add_halves(pick_bytes(word ^ 0x80808080, 0x64, selector), ONE_128TH,
                               MINUS_NINE);
}

DEVICE uint4 widened(uint2 bytes) {
    return make_uint4(widen_pair(bytes.x, 0x4140), widen_pair(bytes.x, 0x4342),
                      widen_pair(bytes.y, 0x4140), widen_pair(bytes.y, 0x4342));
}

DEVICE uint4 widened(uint4 words) {
    return words;
}

DEVICE uint4 &shared_chunk(unsigned address) {
    return *(uint4 *)(shared_memory() + (address - shared_address(shared_memory())));
}

#if __CUDA_ARCH__ >= 800

template <bool IS_REREAD>
DEVICE void copy_chunk(unsigned destination, Chunk source, bool is_wanted = true) {
    if (IS_REREAD) {
        copy_async_cached(destination, source.address, source.bytes, is_wanted);
    } else {
        copy_async(destination, source.address, source.bytes, is_wanted);
    }
}

// It lands in the first half of its place. Once it has, the same thread calls widen_in_place.
template <bool IS_REREAD>
DEVICE void copy_chunk(unsigned destination, NarrowChunk source, bool is_wanted = true) {
    copy_async_short(destination, source.address, source.bytes, is_wanted);
}

DEVICE void widen_in_place(unsigned address) {
    uint4 &chunk = shared_chunk(address);
    chunk = widened(make_uint2(chunk.x, chunk.y));
}

#else

// Without cp.async a copy is done at once, and other warps have to fill the wait.
template <bool IS_REREAD, class Source>
DEVICE void copy_chunk(unsigned destination, Source source, bool is_wanted = true) {
    if (is_wanted) {
        shared_chunk(destination) = widened(words_of(source));
    }
}

DEVICE void widen_in_place(unsigned) {
}

DEVICE void commit_copies() {
}

template <int PENDING> DEVICE void wait_for_copies() {
}

#endif

#endif
