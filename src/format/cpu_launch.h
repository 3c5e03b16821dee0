// The words of a CPU launch: what to compute and how its weights are laid out. They never name a
// kernel, a tile size or an instruction set, so an engine outlives the kernels that first ran it.
//
// Each structure here is made of 32-bit words and is stored as it is. A launch is a CpuLaunch
// followed by `part_count` parts of its kind, which run one after another.
#ifndef THIMBLE_FORMAT_CPU_LAUNCH_H
#define THIMBLE_FORMAT_CPU_LAUNCH_H

#include "format/algorithm.h"
#include "format/plan.h"

#define CPU_NONE UINT32_MAX

enum {
    CPU_MAX_AXES = 16,
    CPU_MAX_OUTPUTS = 4,
    CPU_MAX_REDUCTIONS = 30, // in one formula
    CPU_MAX_STEP = 1 << 20,  // taps, stride or dilation on one axis
    CPU_MAX_PIECES = 32,
    CPU_PANEL = 16, // output channels that packed weights interleave
    CPU_QUAD = 4    // input channels that a product of bytes takes at a time
};

typedef enum CpuLaunchKind {
    CPU_LAUNCH_MAP,
    CPU_LAUNCH_PRODUCT,
    CPU_LAUNCH_ALGORITHM,
    CPU_LAUNCH_ATTENTION, // see cpu_attention.h
    CPU_LAUNCH_PROJECTION,
    CPU_LAUNCH_SHORTCUT_PRODUCT,
    CPU_LAUNCH_CHAIN,
    CPU_LAUNCH_KIND_COUNT
} CpuLaunchKind;

typedef struct CpuLaunch {
    uint32_t kind;
    uint32_t scratch;       // an operand
    uint32_t scratch_bytes; // for each thread
    uint32_t part_count;
} CpuLaunch;

// ---- Formulas: expressions over the axes of a domain ----

// Arguments are earlier instructions, except that
//   OP_SYMBOL has a SizeId, and stands for constants too;
//   OP_INDEX has an axis;
//   OP_READ has (is valid, further offset, access), and the first two may be CPU_NONE.
typedef struct CpuInstruction {
    uint32_t op;
    uint32_t type;
    uint32_t arguments[3];
} CpuInstruction;

// The part of an offset that is linear in the indices, in elements.
//
// 8-bit elements may be read and stored as floats. A read then gives stored - zero. A store keeps
// round(value) + zero, held within the type's range, and keeps 0 for NaN.
typedef struct CpuAccess {
    uint32_t operand;
    uint32_t element_type;
    SizeId base;
    SizeId strides[CPU_MAX_AXES];
    int32_t zero; // within the range of an 8-bit type, and otherwise 0
} CpuAccess;

typedef struct CpuOutput {
    uint32_t value;
    uint32_t offset; // an instruction to add to the access, or CPU_NONE
    uint32_t access; // CPU_NONE when the value is an operand of a product
} CpuOutput;

// Followed by its instructions, accesses and outputs.
typedef struct CpuFormulaCounts {
    uint32_t instructions;
    uint32_t accesses;
    uint32_t outputs;
} CpuFormulaCounts;

typedef struct CpuRange {
    SizeId begin;
    SizeId extent;
} CpuRange;

// ---- Maps ----

// Followed by a CpuRange for each axis, outermost first, and a formula. There are at least two.
typedef struct CpuMapHeader {
    uint32_t axis_count;
    uint32_t reduced; // a bit for each axis
    uint32_t shrinks; // whether the outputs have size 1 on the reduced axes
} CpuMapHeader;

// ---- Products: convolutions and matrix products ----

// With G groups, N outputs and C inputs in each, and T taps in row-major order:
typedef enum CpuWeightLayout {
    CPU_WEIGHTS_PANELS,    // [G][ceil(N / 16)][T][C][16], padded with zeros
    CPU_WEIGHTS_ROWS,      // [G][N][T][C], for very few outputs
    CPU_WEIGHTS_DEPTHWISE, // [ceil(N / 16)][T][16]; G is 1, and output n reads only input n
    CPU_WEIGHTS_FORMULA,   // a formula over the position axes, C and N; T and G are 1
    CPU_WEIGHTS_QUADS,     // [G][ceil(N / 16)][T][ceil(C / 4)][16][4]; see CpuByteProduct
    CPU_WEIGHTS_CODES,     // [ceil(N / 16)][words][16]; see CpuCodes. T and G are 1
    CPU_WEIGHT_LAYOUT_COUNT
} CpuWeightLayout;

// Output position p reads input positions p * stride + tap * dilation - padding. Outside
// [0, input_extent) the input is 0. A batch axis, or the rows of a matrix, has one tap.
typedef struct CpuPositionAxis {
    CpuRange range;
    SizeId input_extent;
    SizeId padding;
    uint32_t taps;
    uint32_t stride;
    uint32_t dilation;
} CpuPositionAxis;

// The sums become clamp(sum * scale + bias + residual, low, high), and the epilogue then sees that
// as OP_ACCUMULATOR. Its axes are the position axes and the output channel.
//
// Followed by a CpuByteProduct or CpuCodes, if the weights need one; the position axes, of which
// there are at least two; the pieces of the input; the formula of the weights, if they have that
// layout; and the epilogue. Weights may not depend on the last two position axes.
typedef struct CpuProductHeader {
    uint32_t position_count;
    uint32_t piece_count;
    uint32_t groups;
    SizeId inputs;     // channels of one group
    SizeId outputs;    // channels of one group
    CpuRange channels; // the outputs to compute in each group
    uint32_t weight_layout;
    uint32_t weight_type; // float32, float16 or int8; uint32 for codes
    uint32_t weights;     // an operand, or CPU_NONE for a formula
    // Set if the output is float32, linear in the indices and contiguous in channels, and the
    // channel range starts at a panel. The output can then hold the sums while they grow. A product
    // of bytes with an empty epilogue may have an 8-bit output, which the limits keep it within.
    uint32_t sums_in_output;
    uint32_t scale;    // an operand of G * N float32, or CPU_NONE
    uint32_t bias;     // likewise
    uint32_t residual; // a float32 operand read at the output's offsets, or CPU_NONE
    SizeId low;        // floats
    SizeId high;
} CpuProductHeader;

// A product of bytes sums in 32-bit integers. Its weights are int8, and every value of its input is
// a uint8 less `zero`. What quantised networks do next is built in, each step rounding to float32:
//
//     x = sum * scale + bias
//     x = round(clamp(x * inner_factor, inner_low, inner_high)) * inner_step    if it `rounds`
//     x = x + residual, or x + (byte_residual - residual_zero) * residual_scale
//     x = clamp(x * factor, low, high)
typedef struct CpuByteProduct {
    uint32_t zero;
    uint32_t weight_sums; // an operand of G * N int32
    uint32_t rounds;
    SizeId inner_factor; // every size here is a float
    SizeId inner_low;
    SizeId inner_high;
    SizeId inner_step;
    uint32_t byte_residual; // a uint8 operand read at the output's offsets, or CPU_NONE
    uint32_t residual_zero;
    SizeId residual_scale;
    SizeId factor;
} CpuByteProduct;

// Weights that are quantised in blocks of inputs: each is (code - zero) * scale. A word holds
// consecutive codes, from its lowest bits up. The product has no scale of its own.
typedef struct CpuCodes {
    uint32_t bits;  // 4 or 8
    uint32_t block; // a multiple of CPU_FLOAT_GROUP
    uint32_t block_count;
    uint32_t scales;     // an operand of [ceil(N / 16)][block_count][16]
    uint32_t scale_type; // float32 or float16
    uint32_t zeros;      // likewise, or CPU_NONE if they are all `zero`
    uint32_t zero_type;  // float32 or uint8
    uint32_t zero;
    // Whether each CPU_ROUNDED_GROUP inputs are rounded to int8, with a scale of their own. The
    // block is then a multiple of that.
    uint32_t rounds_input;
} CpuCodes;

enum {
    CPU_WORD_BITS = 32,
    CPU_FLOAT_GROUP = 16,
    CPU_ROUNDED_GROUP = 32
};

// A piece of the input is a CpuRange of channels, followed by a formula over the input positions
// and the channel within that range. The pieces are in order, and cover all channels.

// Ways to multiply that round differently, and that some processors do faster.
typedef enum CpuShortcut {
    CPU_BFLOAT16_OPERANDS, // both sides are rounded, and the sums are float32
    CPU_PAIRED_TERMS,      // inputs are added to weights before they are multiplied
    CPU_FLOAT16_SUMS,      // the input is rounded, and short sums are float16
    CPU_SHORTCUT_COUNT
} CpuShortcut;

// Followed by a product with panels of floats, which the runtime may still compute as any other.
typedef struct CpuShortcuts {
    uint32_t allowed;   // a bit for each
    SizeId weight_size; // a float: root mean square for paired terms, largest for float16 sums
} CpuShortcuts;

// ---- Projections: matmuls of one input, which may be normalised first ----

// Followed by its products, which have the same input, ranges and kind of weights, and suit
// cpu_suits_gemv. The epilogue of the second may read what the first stored at the same place.
//
// A normalised row is x / sqrt(mean(x * x) + epsilon) * scale + bias, and fits a patch.
typedef struct CpuProjectionHeader {
    uint32_t product_count;
    uint32_t norm_scale; // an operand of a float32 for each input, or CPU_NONE for no normalising
    uint32_t norm_bias;  // likewise, for no bias
    SizeId epsilon;      // a float
    uint32_t centers;    // whether x is the input less its mean
} CpuProjectionHeader;

enum {
    CPU_MOST_PROJECTED = 2,
    CPU_FEWEST_GEMV_WEIGHTS = 1 << 16 // fewer are likely to be in the cache
};

// ---- Chains: convolutions that each read the one before ----

enum {
    CPU_LONGEST_CHAIN = 4
};

// Followed by its products, which have no windows and no bytes or codes. Their first two position
// axes are the images and the rows. Each but the last stores float32 in the operand of its own
// number, at the offsets of a whole tensor with dense rows. That operand has room only for the rows
// that a band of the result needs, but once for each thread.
typedef struct CpuChainHeader {
    uint32_t product_count;
    uint32_t band_rows;
    SizeId band_bytes[CPU_LONGEST_CHAIN - 1]; // multiples of 64
} CpuChainHeader;

// ---- Algorithms ----

typedef struct CpuTensor {
    uint32_t operand; // CPU_NONE for an input that is left out
    uint32_t element_type;
} CpuTensor;

// Followed by a CpuTensor for each input and then each output, and a SizeId for each argument.
typedef struct CpuAlgorithmHeader {
    uint32_t kind;
    uint32_t input_count;
    uint32_t output_count;
    uint32_t argument_count;
    // Unlike the launch's own scratch, these two operands can grow with the shapes.
    uint32_t scratch;
    uint32_t thread_scratch;
    SizeId thread_scratch_bytes; // a multiple of 64
} CpuAlgorithmHeader;

// ---- Scratch ----
//
// A launch gets at least these bytes for each thread. The runtime fits its tiles to what it gets.

enum {
    CPU_BYTES_PER_INSTRUCTION = 192,
    CPU_MAP_STRIP_BYTES = 24 * 1024,
    CPU_PARTIAL_RESULT_BYTES = 24 * 1024, // more, for a map that shrinks
    CPU_PRODUCT_STRIP_BYTES = 10 * 1024,  // for the operands, and again for the epilogue
    CPU_TABLE_BYTES = 7 * 1024,
    CPU_PATCH_BYTES = 48 * 1024,
    CPU_WEIGHT_BLOCK_BYTES = 32 * 1024,
    CPU_SUM_TILE_BYTES = 24 * 1024,
    // A product by codes prepares some rows of its input, in groups.
    CPU_FLOAT_GROUP_BYTES = 68,
    CPU_ROUNDED_GROUP_BYTES = 40,
    CPU_MOST_FLOAT_ROWS = 2,
    CPU_MOST_ROUNDED_ROWS = 32,
    // A shortcut packs some rows, and with fewer would not repay its work on the weights.
    CPU_FEWEST_PACKED_ROWS = 24,
    CPU_PACKED_ROW_STEP = 32,
    CPU_MOST_PACKED_TERMS = 576
};

// ---- Reading the words ----

typedef struct CpuWords {
    const uint32_t *next;
    size_t remaining;
    bool is_short; // more was asked for than there is
} CpuWords;

typedef struct CpuFormula {
    CpuFormulaCounts counts;
    const CpuInstruction *instructions;
    const CpuAccess *accesses;
    const CpuOutput *outputs;
} CpuFormula;

typedef struct CpuMap {
    const CpuMapHeader *header;
    const CpuRange *ranges;
    CpuFormula formula;
} CpuMap;

typedef struct CpuPiece {
    const CpuRange *channels;
    CpuFormula formula;
} CpuPiece;

typedef struct CpuProduct {
    const CpuProductHeader *header;
    const CpuByteProduct *bytes;   // or NULL
    const CpuCodes *codes;         // or NULL
    const CpuShortcuts *shortcuts; // or NULL
    const CpuPositionAxis *positions;
    CpuPiece pieces[CPU_MAX_PIECES];
    CpuFormula weights;
    CpuFormula epilogue;
} CpuProduct;

typedef struct CpuProjection {
    const CpuProjectionHeader *header;
    CpuProduct products[CPU_MOST_PROJECTED];
} CpuProjection;

typedef struct CpuChain {
    const CpuChainHeader *header;
    CpuProduct products[CPU_LONGEST_CHAIN];
} CpuChain;

typedef struct CpuAlgorithm {
    const CpuAlgorithmHeader *header;
    const CpuTensor *inputs;
    const CpuTensor *outputs;
    const SizeId *arguments;
} CpuAlgorithm;

// These find the structures in the words, without checking their contents. If the words end too
// soon they set `is_short`, and the result must not be used.
const CpuLaunch *cpu_read_launch(CpuWords *words);
void cpu_read_map(CpuWords *words, CpuMap *map);
void cpu_read_product(CpuWords *words, CpuProduct *product);
// With the shortcuts that come before it in this kind of launch.
void cpu_read_product_part(CpuLaunchKind kind, CpuWords *words, CpuProduct *product);
void cpu_read_projection(CpuWords *words, CpuProjection *projection);
void cpu_read_chain(CpuWords *words, CpuChain *chain);
void cpu_read_algorithm(CpuWords *words, CpuAlgorithm *algorithm);

// The access of a piece that only reads at linear offsets what the kernels take: float32, or for a
// product of bytes uint8 with the product's zero. Otherwise NULL.
const CpuAccess *cpu_plain_input(const CpuProduct *product, uint32_t piece);
// Whether an epilogue leaves nothing to do once the sums are in the output.
bool cpu_epilogue_is_empty(const CpuProduct *product);

// Whether it is a matmul by codes, or by panels and of rows that fit a patch.
bool cpu_suits_gemv(const CpuProduct *product, int64_t inputs);
// Whether it is a plain 3x3 convolution, which more scratch can make much faster.
bool cpu_suits_winograd(const CpuProduct *product);
// The same for one with a stride of 1 along its last axis.
bool cpu_suits_winograd_lines(const CpuProduct *product);

// The parts of a product's scratch, in order and in bytes. Each is a multiple of 64.
typedef struct CpuProductScratch {
    size_t tables;
    size_t operand_strips;
    size_t epilogue_strips;
    size_t weight_block;
    size_t sum_tile;
    size_t patch;
    size_t groups; // for one row, and any more scratch holds more
    size_t total;
} CpuProductScratch;

size_t cpu_prepared_row_bytes(const CpuCodes *codes);
// The spare scratch in which a shortcut rounds some rows and the weights of a tile.
size_t cpu_rounding_scratch(int64_t terms, int64_t rows);
size_t cpu_map_scratch(const CpuMap *map);
CpuProductScratch cpu_product_scratch(const CpuProduct *product);
// That of the second product, less what only an input needs, and then all that of the first.
size_t cpu_projection_scratch(const CpuProjection *projection);
size_t cpu_chain_scratch(const CpuChain *chain); // its products take turns in it

#endif
