// The instructions that a warp runs together.
//
// Matrices are spread over the lanes in 8x8 tiles of 16-bit elements. In a tile, lane i holds two
// neighbours in row i / 4, from column i % 4 * 2. A 16x16 left operand is four tiles: top left,
// bottom left, top right, bottom right. A 16x8 right operand is two, transposed: top, bottom. The
// 16x8 sums are two tiles of floats: top, bottom.
#include "executor/block.h"

#include "base/element.h"

#include <string.h>

enum {
    TILE = 8,
    TILES_PER_LOAD = 4
};

static size_t row_of(size_t lane) {
    return lane / 4;
}

static size_t column_of(size_t lane) {
    return lane % 4 * 2;
}

// ---- Halves ----

static float floats_of_halves[1 << 16];

__attribute__((constructor)) static void tabulate_halves(void) {
    for (size_t bits = 0; bits < COUNT_OF(floats_of_halves); bits++) {
        floats_of_halves[bits] = float16_to_float((uint16_t)bits);
    }
}

float half_to_float(unsigned short bits) {
    return floats_of_halves[bits];
}

// ---- shfl ----

typedef struct Exchange {
    unsigned given;
    unsigned mask;
    unsigned received;
} Exchange;

static void run_exchange(void *const operands[WARP_SIZE]) {
    for (unsigned lane = 0; lane < WARP_SIZE; lane++) {
        Exchange *own = operands[lane];
        const Exchange *partner = operands[lane ^ own->mask];
        own->received = partner->given;
    }
}

unsigned exchange_in_warp(unsigned word, int mask) {
    if (mask < 0 || mask >= WARP_SIZE) {
        fault("an exchange with mask %d leaves the warp", mask);
    }
    Exchange exchange = {word, (unsigned)mask};
    join_warp(run_exchange, &exchange);
    return exchange.received;
}

// ---- ldmatrix ----

typedef struct MatrixLoad {
    unsigned *words;
    const char *row;
} MatrixLoad;

static void read_tiles(void *const operands[WARP_SIZE],
                       uint16_t tiles[TILES_PER_LOAD][TILE][TILE]) {
    for (size_t lane = 0; lane < WARP_SIZE; lane++) {
        const MatrixLoad *load = operands[lane];
        memcpy(tiles[lane / TILE][lane % TILE], load->row, TILE * sizeof(uint16_t));
    }
}

static void run_load(void *const operands[WARP_SIZE]) {
    uint16_t tiles[TILES_PER_LOAD][TILE][TILE];
    read_tiles(operands, tiles);
    for (size_t lane = 0; lane < WARP_SIZE; lane++) {
        const MatrixLoad *load = operands[lane];
        for (size_t tile = 0; tile < TILES_PER_LOAD; tile++) {
            const uint16_t *pair = &tiles[tile][row_of(lane)][column_of(lane)];
            load->words[tile] = pair[0] | (unsigned)pair[1] << 16;
        }
    }
}

static void run_transposed_load(void *const operands[WARP_SIZE]) {
    uint16_t tiles[TILES_PER_LOAD][TILE][TILE];
    read_tiles(operands, tiles);
    for (size_t lane = 0; lane < WARP_SIZE; lane++) {
        const MatrixLoad *load = operands[lane];
        for (size_t tile = 0; tile < TILES_PER_LOAD; tile++) {
            unsigned low = tiles[tile][column_of(lane)][row_of(lane)];
            unsigned high = tiles[tile][column_of(lane) + 1][row_of(lane)];
            load->words[tile] = low | high << 16;
        }
    }
}

void load_matrices(unsigned *words, unsigned address) {
    MatrixLoad load = {words, shared_vector(address, "ldmatrix")};
    join_warp(run_load, &load);
}

void load_matrices_transposed(unsigned *words, unsigned address) {
    MatrixLoad load = {words, shared_vector(address, "ldmatrix")};
    join_warp(run_transposed_load, &load);
}

// ---- mma ----

typedef struct Product {
    float *sums;
    const unsigned *left;
    const unsigned *right;
    bool has_bfloats;
} Product;

typedef struct Matrices {
    float left[2 * TILE][2 * TILE];
    float right[2 * TILE][TILE];
} Matrices;

static float operand_of(const Product *product, unsigned bits) {
    return product->has_bfloats ? bfloat16_to_float((uint16_t)bits) : floats_of_halves[bits];
}

static void gather_lane(Matrices *matrices, const Product *product, size_t lane) {
    size_t row = row_of(lane);
    size_t column = column_of(lane);
    for (size_t tile = 0; tile < 4; tile++) {
        float *pair = &matrices->left[tile % 2 * TILE + row][tile / 2 * TILE + column];
        pair[0] = operand_of(product, product->left[tile] & 0xffff);
        pair[1] = operand_of(product, product->left[tile] >> 16);
    }
    for (size_t tile = 0; tile < 2; tile++) {
        size_t depth = tile * TILE + column;
        matrices->right[depth][row] = operand_of(product, product->right[tile] & 0xffff);
        matrices->right[depth + 1][row] = operand_of(product, product->right[tile] >> 16);
    }
}

static void run_product(void *const operands[WARP_SIZE]) {
    Matrices matrices;
    for (size_t lane = 0; lane < WARP_SIZE; lane++) {
        gather_lane(&matrices, operands[lane], lane);
    }
    float result[2 * TILE][TILE] = {{0}};
    for (size_t depth = 0; depth < COUNT_OF(matrices.right); depth++) {
        for (size_t row = 0; row < COUNT_OF(result); row++) {
            for (size_t column = 0; column < TILE; column++) {
                result[row][column] += matrices.left[row][depth] * matrices.right[depth][column];
            }
        }
    }
    for (size_t lane = 0; lane < WARP_SIZE; lane++) {
        const Product *product = operands[lane];
        for (size_t i = 0; i < 4; i++) {
            product->sums[i] += result[i / 2 * TILE + row_of(lane)][column_of(lane) + i % 2];
        }
    }
}

void multiply_matrices(float *sums, const unsigned *left, const unsigned *right) {
    Product product = {sums, left, right};
    join_warp(run_product, &product);
}

void multiply_bfloat_matrices(float *sums, const unsigned *left, const unsigned *right) {
    Product product = {sums, left, right, true};
    join_warp(run_product, &product);
}

// ---- mma on bytes, where a word holds four elements in place of two ----

typedef struct ByteProduct {
    int *sums;
    const unsigned *left;
    const unsigned *right;
    bool is_signed;
} ByteProduct;

static int dot_of_words(unsigned left, unsigned right, bool is_signed) {
    int sum = 0;
    for (int shift = 0; shift < 32; shift += 8) {
        int factor = is_signed ? (int8_t)(left >> shift) : (uint8_t)(left >> shift);
        sum += factor * (int8_t)(right >> shift);
    }
    return sum;
}

static void run_byte_product(void *const operands[WARP_SIZE]) {
    for (size_t lane = 0; lane < WARP_SIZE; lane++) {
        const ByteProduct *own = operands[lane];
        for (size_t i = 0; i < 4; i++) {
            for (size_t word = 0; word < TILE; word++) {
                const ByteProduct *row = operands[4 * row_of(lane) + word % 4];
                const ByteProduct *column = operands[4 * (column_of(lane) + i % 2) + word % 4];
                own->sums[i] += dot_of_words(row->left[word / 4 * 2 + i / 2],
                                             column->right[word / 4], own->is_signed);
            }
        }
    }
}

void multiply_byte_matrices(int *sums, const unsigned *left, const unsigned *right,
                            bool is_signed) {
    ByteProduct product = {sums, left, right, is_signed};
    join_warp(run_byte_product, &product);
}

// ---- Volta's mma ----

// A group is four neighbouring lanes and the four that are 16 above them. Member i gives row i of
// the left operand and column i of the right one.
static const Product *member_of_group(void *const operands[WARP_SIZE], size_t lane, size_t member) {
    return operands[(lane & 12) + member % 4 + member / 4 * 16];
}

static void run_quads(void *const operands[WARP_SIZE]) {
    for (size_t lane = 0; lane < WARP_SIZE; lane++) {
        const Product *own = operands[lane];
        for (size_t i = 0; i < TILE; i++) {
            size_t row = (lane & 1) + (i & 2) + lane / 16 * 4;
            size_t column = (i & 4) + (lane & 2) + (i & 1);
            const unsigned *left = member_of_group(operands, lane, row)->left;
            const unsigned *right = member_of_group(operands, lane, column)->right;
            for (size_t depth = 0; depth < 4; depth++) {
                size_t shift = depth % 2 * 16;
                own->sums[i] += floats_of_halves[left[depth / 2] >> shift & 0xffff] *
                                floats_of_halves[right[depth / 2] >> shift & 0xffff];
            }
        }
    }
}

void multiply_quads(float *sums, const unsigned *left, const unsigned *right) {
    Product product = {sums, left, right};
    join_warp(run_quads, &product);
}
