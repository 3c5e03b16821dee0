// Weights of 4 or 8 bits with a scale for each block of their depth, whichever operator or option
// they come from.
//
// A weight is an ordinary expression over the packed tensors, so a map can gather it and any kernel
// computes it rightly. One that recognises the form reads whole words.
#ifndef THIMBLE_BUILDER_IR_QUANTIZED_H
#define THIMBLE_BUILDER_IR_QUANTIZED_H

#include "builder/ir/graph.h"

enum {
    CODE_WORD_BITS = 32,
    BLOCK_MULTIPLE = 16,
    USUAL_BLOCK = 32 // kernels are fastest on its multiples
};

// weight[line][k] = (code[line][k] - zero[line][k / block]) * scale[line][k / block]
//
// A line is a column of a matmul or a row of a table. Each tensor is [lines / lanes][n][lanes].
typedef struct QuantizedMatrix {
    int bits;
    int64_t block;
    int64_t lines;
    int lanes;      // neighbouring lines that are interleaved
    Tensor *words;  // uint32, each with consecutive unsigned codes from its lowest bits up
    Tensor *scales; // floats
    Tensor *zeros;  // uint8 or floats; NULL if they are all `zero`
    int zero;
    bool needs_exact_input; // or else a kernel may round what it multiplies to 8 bits, by blocks
} QuantizedMatrix;

// Returns a lasting copy, which as_quantized_weights will find.
QuantizedMatrix *quantized_matrix(QuantizedMatrix parts);
// The matrix whose words these are, or NULL.
QuantizedMatrix *matrix_of_words(const Tensor *tensor);
int64_t quantized_blocks(const QuantizedMatrix *matrix); // in a line
const Expr *quantized_weight(const QuantizedMatrix *matrix, const Expr *line, const Expr *k);
// Element `index` of a line, in one of the matrix's tensors.
const Expr *load_of_line(Tensor *tensor, const Expr *line, const Expr *index);

// The lines that a matmul multiplies by.
typedef struct QuantizedWeights {
    const QuantizedMatrix *matrix;
    int64_t first_line;
    int64_t lines;
} QuantizedWeights;

// `weights` may be NULL.
bool as_quantized_weights(const Node *product, QuantizedWeights *weights);
// A matrix of just those lines, as a kernel reads them. Equal requests share their tensors.
const QuantizedMatrix *pack_quantized_weights(const QuantizedWeights *weights, int lanes);
// The lines of several matrices, which must be alike in all but those, one after another.
const QuantizedMatrix *join_quantized_weights(const QuantizedWeights *parts, int count);
bool quantized_weights_are_alike(const QuantizedMatrix *a, const QuantizedMatrix *b);

// What a product's constant right side takes in an engine, for each weight.
double stored_weight_bits(const Node *product);

#endif
