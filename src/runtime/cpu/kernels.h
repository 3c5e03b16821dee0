// The routines that are compiled once for each instruction set. simd/ has their source.
#ifndef THIMBLE_RUNTIME_CPU_KERNELS_H
#define THIMBLE_RUNTIME_CPU_KERNELS_H

#include "base/status.h"
#include "format/cpu_launch.h"

// Rows of elements. Steps are in elements, and a step of 0 repeats a row or an element.
typedef struct View {
    void *data;
    ptrdiff_t row_step;
    ptrdiff_t column_step;
} View;

typedef struct Extent {
    int rows;
    int columns;
} Extent;

// Contiguous rows at `from` plus an offset each, or `fill` in rows that are not valid.
typedef struct Gather {
    View from;
    View offsets; // these two are of integers
    View is_valid;
    float fill;
} Gather;

// 8-bit elements that stand for floats, as in a CpuAccess. Their column step is 1.
typedef struct ByteRows {
    void *data;
    ptrdiff_t row_step;
    bool is_signed;
    int zero;
} ByteRows;

// A read that is not valid may lead outside its tensor, where pointer arithmetic is undefined.
static inline void *element_at(const void *start, int64_t offset, size_t size) {
    return (void *)((uintptr_t)start + (uintptr_t)offset * size);
}

static inline float *float_at(const void *start, int64_t offset) {
    return element_at(start, offset, sizeof(float));
}

// Beside the ValueTypes: integers that a formula keeps as narrow as its tensors have them.
enum {
    VALUE_FLAG = VALUE_TYPE_COUNT, // a boolean in a byte, where anything but 0 is true
    VALUE_LOW_BYTE,                // the low 8 bits, which are all that will be stored
    VALUE_LOW_WORD,                // likewise 32
    REGISTER_TYPE_COUNT
};

static inline size_t value_bytes(int type) {
    static const uint8_t BYTES[] = {
        [VALUE_INTEGER] = 8, [VALUE_FLOAT] = 4,    [VALUE_DOUBLE] = 8,
        [VALUE_FLAG] = 1,    [VALUE_LOW_BYTE] = 1, [VALUE_LOW_WORD] = 4};
    return BYTES[type];
}

// What a run of floats contributes to a reduction. For a variance, `value` is a first estimate of
// the mean, and the other two are the sums of the distances from it and of their squares.
typedef struct Partials {
    float *value;
    float *distances;
    float *squares;
} Partials;

enum {
    MAX_TILE_POSITIONS = 256,
    CPU_PAIRED_GROUP = 4,  // terms, of which the first two are a pair
    MAX_KERNEL_ROWS = 8,   // each takes a general register for its address
    MAX_KERNEL_VECTORS = 4 // in each row
};

// Where a stretch of a sum starts on each side, in elements.
typedef struct Run {
    ptrdiff_t left;
    ptrdiff_t right;
} Run;

// One block of a product: some rows of the left side, times the weights of some outputs.
//
// Each run is `length` contiguous elements on the left. On the right it is as many rows of a panel,
// or for dot products contiguous too. The tables of rows end with MAX_KERNEL_ROWS of padding, which
// repeat the last row.
typedef struct ProductBlock {
    int rows;
    int columns;
    int length;
    const Run *runs;
    const Run *runs_end;

    const float *left;
    const ptrdiff_t *left_rows; // the offset of each row

    const void *right;
    thimble_type right_type;
    ptrdiff_t panel_step; // for dot products, from one output's weights to the next
    const void *upcoming; // weights of the same shape to fetch into the cache meanwhile, or NULL
    float *widened;       // CPU_WEIGHT_BLOCK_BYTES, if the weights are panels of int8

    float *sums;
    const ptrdiff_t *sum_rows;
    bool continues;        // add to what `sums` holds
    const float *scale;    // or NULL; it multiplies the whole sum, before the bias is added
    const float *bias;     // or NULL
    const float *residual; // at the same offsets as the sums, or NULL
    bool clamps;
    float low;
    float high;
} ProductBlock;

// The left side of a block, as a shortcut has rewritten it.
typedef struct PackedRows {
    void *data;
    ptrdiff_t step;    // between rows, in 32-bit words
    void *weights;     // room for the weights of a tile, if they are rounded
    float weight_size; // as in CpuShortcuts
    int count;         // these two are of a shortcut that leaves some rows to the plain kernel
    uint16_t rows[MAX_TILE_POSITIONS];
    // A row's sums are (offset + those of its packed form) * factor.
    float factors[MAX_TILE_POSITIONS + MAX_KERNEL_ROWS];
    float offsets[MAX_TILE_POSITIONS + MAX_KERNEL_ROWS];
} PackedRows;

// A quicker way to multiply panels of floats; see CpuShortcut.
typedef struct Shortcut {
    int row_multiple; // that suits its tiles
    bool outruns_winograd;
    void (*pack)(const ProductBlock *block, PackedRows *packed);
    void (*multiply)(const ProductBlock *block, const PackedRows *packed);
} Shortcut;

// What a Block needs besides in a product of bytes, which CpuByteProduct describes. The block's
// elements are then quads on both sides, and its sums are only ever finished ones.
typedef struct ByteBlock {
    int zero;
    const int32_t *weight_sums;
    int32_t *partials; // what a block that `continues` adds to, and one that is not the last leaves
    ptrdiff_t partial_step;
    bool is_last;

    bool rounds;
    float inner_factor;
    float inner_low;
    float inner_high;
    float inner_step;
    const uint8_t *residual; // at the same offsets as the sums, or NULL
    int residual_zero;
    float residual_scale;
    float factor;
    uint8_t *output; // in place of the block's sums, or NULL
    int output_zero;
} ByteBlock;

// Floats with contiguous channels.
typedef struct Image {
    float *data;
    ptrdiff_t y_step;
    ptrdiff_t x_step;
} Image;

typedef struct Span {
    int first;
    int end;
} Span;

// An image that is 0, and must not be read, outside these rows and columns.
typedef struct PaddedImage {
    Image image;
    Span rows;
    Span columns;
} PaddedImage;

// Where a kernel that computes whole sums puts them. The last five are as in a Block.
typedef struct OutputBox {
    Image image;
    int height;
    int width;
    int channels;
    const float *scale;
    const float *bias;
    const float *residual;
    float low;
    float high;
} OutputBox;

// Counted from the first tap of the box's first output, the input runs from `begin` to `end`.
typedef struct StencilAxis {
    ptrdiff_t stride;
    ptrdiff_t dilation;
    ptrdiff_t begin;
    ptrdiff_t end;
    ptrdiff_t taps;
} StencilAxis;

// A box of a depthwise convolution.
typedef struct Stencil {
    Image input; // at its own first position
    StencilAxis y;
    StencilAxis x;
    const void *weights;
    thimble_type weight_type;
    OutputBox output;
} Stencil;

// Bytes with contiguous channels.
typedef struct ByteImage {
    uint8_t *data;
    ptrdiff_t y_step;
    ptrdiff_t x_step;
    int zero;
} ByteImage;

// The same for 3x3 taps from uint8 to 8 bits, with no dilation and a stride of 1 or 2 along the
// rows. It stores round(clamp((sum * scale + bias) * factor, low, high)) + zero, which must be in
// range.
typedef struct ByteStencil {
    ByteImage input; // at its own first position
    StencilAxis y;
    StencilAxis x;
    const int8_t *weights;
    ByteImage output;
    int height;
    int width;
    int channels;
    const float *scale; // either may be NULL
    const float *bias;
    float factor;
    float low;
    float high;
} ByteStencil;

// Panels of the weights that CpuCodes describes.
typedef struct Codes {
    const uint32_t *words;
    const void *scales;
    const void *zeros; // or NULL
    bool has_half_scales;
    bool has_byte_zeros;
    float zero;
    int bits;
    int64_t block;
    int64_t blocks;
} Codes;

// `column` is the first of a panel.
static inline Codes codes_from(const Codes *codes, int64_t column) {
    Codes later = *codes;
    int64_t blocks = column * codes->blocks;
    later.words += blocks * codes->block * codes->bits / CPU_WORD_BITS;
    later.scales = element_at(codes->scales, blocks, codes->has_half_scales ? 2 : sizeof(float));
    if (codes->zeros) {
        later.zeros = element_at(codes->zeros, blocks, codes->has_byte_zeros ? 1 : sizeof(float));
    }
    return later;
}

enum {
    CPU_GROUP_QUADS = CPU_ROUNDED_GROUP / CPU_QUAD
};

// Consecutive inputs of one row, prepared to meet codes. The sum corrects for the zero point.
typedef struct FloatGroup {
    float values[CPU_FLOAT_GROUP];
    float negated_sum;
} FloatGroup;

typedef struct RoundedGroup {
    int32_t quads[CPU_GROUP_QUADS];
    float scale;
    float negated_sum;
} RoundedGroup;

// As in a CpuProjectionHeader.
typedef struct Norm {
    const float *scale;
    const float *bias; // or NULL
    float epsilon;
    bool centers;
} Norm;

enum {
    // The processor's own prefetching stops at the end of each page.
    WEIGHTS_AHEAD_BYTES = 4096,
    SCALES_AHEAD_BYTES = 1024
};

// Whole sums for a box with one row of positions.
typedef struct GemvBlock {
    const void *left;    // rows of floats; or for codes, groups as [group][position]
    ptrdiff_t left_step; // between those rows
    int depth;
    Codes codes;
    const void *panels; // in place of codes
    thimble_type panel_type;
    OutputBox output;
} GemvBlock;

enum {
    SPECTRUM_FLOATS = 36 * CPU_PANEL,
    WINOGRAD_TILE_SIDE = 4 // in outputs
};

typedef unsigned TileMask; // a bit for each output of a tile, row by row

// Tiles in Winograd's transformed space: [panel of channels][tile][36 points][channel].
typedef struct Spectra {
    float *data;
    ptrdiff_t panel_step;
    int tiles;
} Spectra;

// Adds the products of some inputs to the sums of a block of outputs.
typedef struct WinogradBlock {
    const void *weights; // in panels, not transformed
    thimble_type weight_type;
    ptrdiff_t tap_step;
    ptrdiff_t panel_step;
    const void *upcoming; // weights to fetch into the cache meanwhile
    int inputs;
    int columns;
    float *transformed; // room for 12 * (inputs + 1) * CPU_PANEL floats
    Spectra left;
    Spectra sums;
    bool continues;
} WinogradBlock;

enum {
    BYTE_WINOGRAD_QUADS = 32,   // at most, in a block
    BYTE_WINOGRAD_TILE_STEP = 6 // the points have room for a multiple of this many tiles
};

// Adds some quads of a 3x3 convolution to the sums of a box, in tiles of 2x2 outputs.
typedef struct ByteWinogradBlock {
    Image input; // all that whole tiles read
    int zero;
    int height;
    int width;
    int quads;
    int columns;
    const int32_t *weights;
    const int32_t *upcoming; // to fetch into the cache meanwhile
    ptrdiff_t tap_step;
    ptrdiff_t panel_step;
    void *points;  // room for 8 * BYTE_WINOGRAD_QUADS words of each tile
    int32_t *sums; // [height][width][columns], and four times too large until the last block
    bool continues;
    bool is_last;
} ByteWinogradBlock;

enum {
    LINE_FEWEST_POINTS = 5,
    LINE_MOST_POINTS = 8,
    LINE_MOST_TAPS = 5 // in one transform
};

// The same along one axis: [point][tile][channel].
typedef struct LineSpectra {
    float *data;
    ptrdiff_t point_step;
    ptrdiff_t tile_step;
    int points;
    int dilation;
    int tiles;
} LineSpectra;

// A tile's positions are a dilation apart, and the next tiles fill the gaps.
static inline int line_tile_start(int tile, int dilation) {
    return tile + tile / dilation * dilation * (WINOGRAD_TILE_SIDE - 1);
}

// Some taps and inputs of one panel of weights, and where their points go.
typedef struct LineWeights {
    const void *weights;
    thimble_type type;
    ptrdiff_t tap_step;
    int taps;
    int inputs;
    int points;
    float *transformed;
    ptrdiff_t point_step;
} LineWeights;

enum {
    CPU_MATRIX_LINE_BYTES = 256 // the most of a row that a tile of Matrices spans
};

// Some rows and columns of a product of row-major matrices.
typedef struct Matrices {
    const void *left;
    const void *right;
    void *result;
    int64_t rows;
    int columns;
    int64_t depth;
    int64_t step; // between rows of the right side, and of the result
    void *panel;  // CPU_WEIGHT_BLOCK_BYTES, unless they are float32
} Matrices;

struct AttentionBlock; // see attention/block.h

typedef struct Kernels {
    const char *name;

    // ---- Element by element, on floats unless named otherwise ----
    //
    // Inputs have a column step of 0 or 1, and `out` of 1.

    // These two return false if they have no routine for `op`. The second argument is unused by a
    // unary one.
    bool (*apply)(Operation op, const View *arguments, const View *out, Extent extent);
    // What `apply` lacks, for any types: `from` is that of the first argument, `to` of the result.
    bool (*apply_to_values)(Operation op, int from, int to, const View *arguments, const View *out,
                            Extent extent);
    // (arguments[0] `first` arguments[1]) `second` arguments[2]. They are any two of +, - and *,
    // min and max in either order, or a sigmoid and then * where no column step is 0.
    void (*apply_two)(Operation first, Operation second, const View *arguments, const View *out,
                      Extent extent);
    // arguments[0] `comparison` arguments[1] ? arguments[2] : arguments[3]
    void (*choose)(Operation comparison, const View *arguments, const View *out, Extent extent);
    // Any steps.
    void (*copy)(const View *from, const View *to, Extent extent);
    void (*move)(const View *from, const View *to, Extent extent, size_t element_size);
    // It reads nothing that is not valid.
    void (*copy_where)(const int64_t *is_valid, const float *from, float fill, float *to,
                       int count);
    void (*gather_rows)(const Gather *gather, const View *to, Extent extent);
    // Takes the same columns of each row, all valid. It is fastest where they rise slowly.
    void (*stretch_rows)(const Gather *gather, const int64_t *columns, const View *to,
                         Extent extent);
    // Between elements that are narrower than their ValueType, and values of it.
    void (*load_elements)(thimble_type type, const void *from, void *to, int count);
    void (*store_elements)(thimble_type type, const void *from, void *to, int count);
    void (*widen)(const uint16_t *halves, float *floats, size_t count);
    // Makes `count` quads of up to four planes of bytes, such as a picture's colours.
    void (*interleave_bytes)(const uint8_t *from, ptrdiff_t plane_step, int planes, int32_t *quads,
                             int count);
    // The floats have a column step of 1.
    void (*read_bytes)(const ByteRows *from, const View *to, Extent extent);
    void (*store_bytes)(const View *from, const ByteRows *to, Extent extent);

    // ---- Reductions ----

    // Sum, minimum, maximum and variance of floats with a column step of 1.
    void (*fold_each_row)(Operation op, const View *x, Extent extent, const Partials *partials);
    void (*fold_each_column)(Operation op, const View *x, Extent extent, const Partials *partials);
    // Joins a run of integers or doubles to `total`.
    void (*fold_values)(Operation step, ValueType type, const void *x, int count, Value *total);
    bool (*all_hold)(const View *conditions, Extent extent);

    // The sums or maxima of `count` contiguous windows, whose taps are `step` apart. It may work
    // in place.
    void (*fold_taps)(Operation op, const float *from, ptrdiff_t step, int64_t taps, float *to,
                      int count);

    // ---- Products ----

    void (*multiply_matrices)(thimble_type type, const Matrices *matrices);
    void (*multiply_panels)(const ProductBlock *block);
    const Shortcut *shortcuts[CPU_SHORTCUT_COUNT]; // NULL where it has none
    void (*multiply_quads)(const ProductBlock *block, const ByteBlock *bytes);
    // Makes panels of floats. The inputs are whole words.
    void (*unpack_codes)(const Codes *codes, int64_t first_input, int inputs, int columns,
                         float *panels);
    // These make every `step`-th FloatGroup or RoundedGroup, and fill the last with zeros.
    void (*prepare_floats)(const float *from, int count, int bits, void *groups, ptrdiff_t step);
    void (*prepare_rounded)(const float *from, int count, int bits, void *groups, ptrdiff_t step);
    void (*normalize)(const Norm *norm, const float *from, int count, float *to);
    void (*multiply_few_rows)(const GemvBlock *block);
    void (*multiply_codes)(const GemvBlock *block); // by FloatGroups
    void (*multiply_rounded)(const GemvBlock *block);
    void (*multiply_rows)(const ProductBlock *block);
    void (*multiply_depthwise)(const ProductBlock *block); // column n reads element n on the left
    void (*depthwise_stencil)(const Stencil *stencil);
    void (*depthwise_bytes_3x3)(const ByteStencil *stencil);
    int winograd_columns;   // the most outputs of a block
    int winograd_tile_step; // spectra have room for a multiple of this many tiles
    // Takes 6 rows of 4 * tiles + 2 positions.
    void (*winograd_inputs)(const PaddedImage *input, int channels, const Spectra *spectra);
    void (*winograd_multiply)(const WinogradBlock *block);
    // Also gives, for each tile, the outputs that its rounding errors could swamp.
    void (*winograd_outputs)(const Spectra *spectra, const OutputBox *output, TileMask *doubtful);
    void (*byte_winograd)(const ByteWinogradBlock *block); // NULL where the direct method is faster
    void (*winograd_line_inputs)(const Image *image, int channels, const LineSpectra *spectra);
    void (*winograd_line_weights)(const LineWeights *panel);
    void (*winograd_line_outputs)(const LineSpectra *spectra, const OutputBox *output,
                                  TileMask *doubtful);

    // ---- Attention ----

    void (*score_keys)(const struct AttentionBlock *block);
    // Turns the scores into weights, and adds the values to the sums.
    void (*mix_values)(const struct AttentionBlock *block);
} Kernels;

// The tools that come with older compilers cannot assemble AMX or BF16 instructions.
#if __GNUC__ >= 11 || __clang_major__ >= 12
#define COMPILES_MATRIX_EXTENSIONS
#endif

extern const Kernels SCALAR_KERNELS;
#if defined(__x86_64__)
extern const Kernels AVX2_KERNELS;
extern const Kernels AVX2_ZEN_KERNELS;
extern const Kernels AVX512_KERNELS;
extern const Kernels AVX512_VNNI_KERNELS;
extern const Kernels AVX512_ZEN_KERNELS;
extern const Kernels AMX_KERNELS;
extern const Shortcut AVX512_BFLOATS;
extern const Shortcut AMX_BFLOATS;
void multiply_quads_with_amx(const ProductBlock *whole, const ByteBlock *bytes);
void multiply_quads_with_vnni(const ProductBlock *block, const ByteBlock *bytes);
void multiply_rounded_with_vnni(const GemvBlock *block);
#elif defined(__aarch64__)
extern const Kernels NEON_KERNELS;
extern const Kernels NEON_DOT_KERNELS;
extern const Kernels NEON_FP16_KERNELS;
extern const Kernels NEON_BF16_KERNELS;
extern const Shortcut NEON_HALVES;
extern const Shortcut NEON_BFLOATS;
void multiply_quads_with_dot(const ProductBlock *block, const ByteBlock *bytes);
void multiply_rounded_with_dot(const GemvBlock *block);
#endif

// The best that this processor runs, or the one that the variable THIMBLE_CPU names.
thimble_status choose_kernels(const Kernels **kernels, thimble_error *error);

#endif
