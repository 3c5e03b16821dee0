// Convolutions and matrix products, which are one thing here: a matrix's rows are positions with
// one tap.
//
// The kernels read the input where it lies if they can, and otherwise from a patch: a dense copy of
// a box of it, with the padding and any view applied. A patch holds each element once, however many
// taps read it.
//
// In a product of bytes, four input channels make a quad, which takes the place of a float on both
// sides. Images of its input, runs, chunks and weights are then all counted in quads.
#ifndef THIMBLE_RUNTIME_CPU_PRODUCT_PRODUCT_H
#define THIMBLE_RUNTIME_CPU_PRODUCT_PRODUCT_H

#include "runtime/cpu/machine/machine.h"

enum {
    WIDEST_BLOCK = 64, // outputs
    MAX_CHUNK_TAPS = 128,
    FAR_DILATION = 8 // taps this far apart share no patch
};

// What a Block points to.
typedef struct Tables {
    ptrdiff_t left_rows[MAX_TILE_POSITIONS + MAX_KERNEL_ROWS];
    ptrdiff_t sum_rows[MAX_TILE_POSITIONS + MAX_KERNEL_ROWS];
    Run runs[MAX_CHUNK_TAPS];
} Tables;

typedef struct Position {
    int64_t begin;
    int64_t extent;
    int64_t input_extent;
    int64_t padding;
    int64_t taps;
    int64_t stride;
    int64_t dilation;
    int64_t spacing;    // of the positions in a box; 1 except in a dilated Winograd convolution
    int64_t tile;       // outputs of a task; 1 except on the last two axes
    int64_t chunk_taps; // likewise
} Position;

typedef struct Product {
    const HostLaunch *launch;
    const CpuProduct *words;
    CpuProductScratch scratch;
    size_t scratch_offset; // of that, in each thread's
    CpuWeightLayout layout;
    int position_count;
    Position positions[CPU_MAX_AXES];
    Position *y; // the last two
    Position *x;
    int64_t taps;
    int64_t groups;
    int64_t channels_in_input; // CPU_QUAD in a product of bytes, and otherwise 1
    int64_t input_channels;    // these three are of a group
    int64_t inputs;            // the same as the channels, or their quads
    int64_t outputs;
    // The outputs to compute in each group. Weights are used from the start of a panel, so sums
    // start at `first_sum`, and any before `first_output` are dropped.
    int64_t first_sum;
    int64_t first_output;
    int64_t end_output;
    const CpuAccess *plain_input; // set if the input is one tensor with contiguous channels
    float low;
    float high;
    const Shortcut *shortcut; // that the direct method takes, or NULL
    bool packs_in_spare;      // and not in the patch

    // How it is cut into tasks, except by Winograd's method.
    int64_t chunk_inputs;
    int64_t part_outputs;
    int64_t part_count;
    int64_t tile_count;   // in all groups
    bool parts_are_outer; // so that a thread keeps to its weights, and not to its input
    int threads;
    bool has_warm_weights; // they are all in the cache already
} Product;

// A box of the input or the output: one index on each outer axis, and ranges on the rest.
typedef struct Box {
    int64_t corner[CPU_MAX_AXES]; // the positions, then the channel
    int height;
    int width;
    int channels;
} Box;

// Where a box of sums goes, and what is added to it.
typedef struct Destination {
    Image sums;            // has only its steps if the output is 8-bit
    const float *scale;    // or NULL
    const float *bias;     // or NULL
    const float *residual; // laid out like the sums, or NULL
    int64_t offset;        // of the box in an output that holds the sums
} Destination;

// A thread's scratch, divided up.
typedef struct Workspace {
    Tables *tables;
    Machine *operand_machine;
    Machine *epilogue; // NULL if it is empty
    float *weight_block;
    float *sum_tile;
    float *patch;
    void *groups; // of a product by codes; it runs on into the spare
    float *spare; // whatever the launch has beyond what it must
} Workspace;

// The input positions that this many outputs and taps reach over.
static inline int64_t input_span(const Position *axis, int64_t outputs, int64_t taps) {
    return (outputs - 1) * axis->stride + (taps - 1) * axis->dilation + 1;
}

// Moves a box of the output to where its first position's first tap reads.
static inline void move_to_input(const Product *product, Box *box) {
    for (int i = 0; i < product->position_count; i++) {
        const Position *axis = &product->positions[i];
        box->corner[i] = box->corner[i] * axis->stride - axis->padding;
    }
}

static inline int64_t patch_floats(const Product *product) {
    return (int64_t)(product->scratch.patch / sizeof(float));
}

static inline const CpuAccess *output_access(const Product *product) {
    const CpuFormula *epilogue = &product->words->epilogue;
    return &epilogue->accesses[epilogue->outputs[0].access];
}

// Of an operand with a float for each output channel; NULL if there is none.
static inline const float *from_channel(const Product *product, uint32_t operand, int64_t channel) {
    if (operand == CPU_NONE) {
        return NULL;
    }
    return (const float *)launch_operand(product->launch, operand) + channel;
}

// ---- product.c ----

// Returns false if there is nothing to compute. The product must then stay where it is.
bool start_product(Product *product, const HostLaunch *launch, const CpuProduct *words);
// `epilogue_block` is the width and the channels of the largest box that will be finished.
Workspace create_workspace(const Product *product, int thread, Extent epilogue_block);
double count_positions(const Product *product);
double count_multiplies(const Product *product);
// Sets the counts of tiles and parts from their sizes.
int64_t count_tasks(Product *product);
// A task's box of the output.
Box locate_box(const Product *product, int64_t task, int64_t *group);
// With the padding that a ProductBlock asks for.
void fill_row_table(ptrdiff_t *table, const Box *box, ptrdiff_t y_step, ptrdiff_t x_step);
OutputBox output_box(const Product *product, const Box *box, const Destination *to);
// In these two, the box's channel is counted within the group.
Destination locate_destination(const Product *product, const Workspace *space, const Box *box,
                               int64_t group);
void run_epilogue(const Product *product, const Workspace *space, Box box, int64_t group,
                  Image sums);
// Sets what becomes of a block's sums, given whether it `continues`. `column` is its first output
// within `to`.
void prepare_sums(const Product *product, const Destination *to, int column, bool is_last,
                  ProductBlock *block);

// ---- The methods, each in a file of its own ----

void run_direct(Product *product);
// These return false, having done nothing, if the method does not apply or would be slower.
bool try_gemv(Product *product);
bool try_stencil(Product *product);
bool try_byte_winograd(Product *product);
bool try_winograd(Product *product);
bool try_winograd_lines(Product *product);

// ---- gemv.c ----

// From the panel that begins at `output` on.
Codes codes_at(const Product *product, int64_t output);

// ---- recompute.c ----

// Some outputs of one of the Winograd tiles that make up a box.
typedef struct TileOutputs {
    int start; // the tile's first column
    int step;  // between its columns, and between the taps that they read
    TileMask mask;
} TileOutputs;

// Stores them by the direct method.
void recompute_outputs(const Product *product, const Workspace *space, const Box *box,
                       const Destination *to, const TileOutputs *outputs);

// ---- shortcuts.c ----

void choose_shortcut(Product *product);
// Of a chunk whose taps are chosen, and then of a tile whose chunks are.
int64_t most_packed_inputs(const Product *product);
int64_t most_packed_rows(const Product *product);
void place_packed_rows(const Product *product, const Workspace *space, PackedRows *packed);

// ---- sharing.c ----

// Makes the tiles and parts smaller where the threads need that, and orders them.
void share_among_threads(Product *product);

// ---- tiling.c ----

// Fills in the tiles, chunks, parts and threads. The chunks decide the order of each sum, and do
// not depend on the number of threads.
void choose_tiling(Product *product);
// Whether no box of its input needs a patch.
bool is_always_in_place(const Product *product);
bool has_many_chunks(const Product *product);

// ---- operands.c ----

// Of a plain read, which in a product of bytes must be the product's `plain_input`.
Image image_at(const Product *product, const CpuAccess *access, const int64_t *corner);
bool is_all_padding(const Product *product, const Box *box);
// Whether the kernels can read a box of the input where it lies.
bool lies_in_place(const Product *product, const Box *box);
// A box of the input, which may reach into the padding: where it lies, or in the patch.
Image locate_input(const Product *product, const Workspace *space, const Box *box);
// The same for floats and a kernel that skips padding, so that more of them stay where they lie. It
// cuts the box's channels, at a panel, to those that lie together or fit the patch.
PaddedImage locate_padded_input(const Product *product, const Workspace *space, Box *box);
// Evaluates a piece for a box that is inside the input, and counts its channels from the piece's.
void evaluate_piece(const Product *product, const Workspace *space, uint32_t piece, const Box *box,
                    Image to);
// Of packed weights. In panels, `output` is the first of one.
const void *weight_address(const Product *product, int64_t group, int64_t output, int64_t tap,
                           int64_t input);
// Evaluates the weights' formula into panels of `inputs` rows, for a box of the output.
void gather_weights(const Product *product, const Workspace *space, const Box *box,
                    int64_t first_input, int inputs);

// ---- bytes.c ----

// Whether a plain read of bytes has whole, aligned quads.
bool has_whole_quads(const Product *product, const CpuAccess *access);
// As evaluate_piece, into a patch of quads from `first_channel` of each position on.
void gather_bytes(const Product *product, const Workspace *space, uint32_t piece, const Box *box,
                  Image patch, int64_t first_channel);
// The access of a piece that only reads contiguous channels of bytes; otherwise NULL.
const CpuAccess *byte_read(const Product *product, uint32_t piece);
// The same for an epilogue that only multiplies by `factor`, and stores.
const CpuAccess *byte_store(const Product *product, float *factor);
// These two take such an access. They spare a float kernel the interpreter's cost for each row.
void widen_box(const Product *product, const CpuAccess *access, const Box *box, Image to);
void quantize_box(const Product *product, const CpuAccess *access, const Box *box, Image from);
// For the outputs from `column` on of a task's box. It is not yet marked as the last.
ByteBlock describe_byte_block(const Product *product, const Workspace *space, const Box *box,
                              int64_t group, const Destination *to, int column);

#endif
