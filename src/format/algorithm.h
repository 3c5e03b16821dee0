// The computations that maps cannot express in their own order of cost. Each reads and writes dense
// row-major tensors, and takes its sizes as arguments; this is what builder and kernels agree on.
#ifndef THIMBLE_FORMAT_ALGORITHM_H
#define THIMBLE_FORMAT_ALGORITHM_H

// Engine files store these numbers, so a new one goes at the end.
typedef enum AlgorithmKind {
    // x[outer, length, inner] -> each element joined with all before it along the middle axis.
    // Both are float32, float64 or int64.
    ALGORITHM_SCAN,
    // bool flags[length] -> int32 positions[length] of those that are set, and their int64 count.
    // Positions from the count on mean nothing.
    ALGORITHM_COMPACT,
    // data[outer, places, inner] or none for zeros, int64 indices[outer, count, inner], and
    // updates[outer, count, inner] -> the data with each update, in order, merged into the place
    // that its index names. Negative ones count from the end, and those out of range are skipped.
    // To replace, any type will do; otherwise it is float32, float64 or int64.
    ALGORITHM_SCATTER,
    // x[rows, length, width] -> the first k items of each row in sorted order: values[rows, k],
    // their int64 positions[rows, k] and, if asked for, each item's int32 place[rows, length].
    // An item is `width` elements of float32, float64 or int64, which compare as the letters of a
    // word do; its value is the first. Equal items keep their order, as do NaNs.
    ALGORITHM_TOP_K,
    // float32 boxes[batches, length, 4] and scores[batches, classes, length], an optional int64
    // limit, and float32 thresholds for the IoU and, optionally, the score -> the int64
    // picks[batches * classes * most, 3] of NonMaxSuppression, and their int64 count. If it is
    // padded, each class has `most` rows, those left over have the box -1, and the count means
    // nothing.
    ALGORITHM_NMS,
    // x[outer, samples, inner, input parts] and perhaps window[length] -> the first bins of each
    // frame's discrete Fourier transform, y[outer, frames, bins, inner, output parts]. Samples past
    // the end are 0. If the result has one part, a frame's second half mirrors its first. All are
    // float32 or float64.
    ALGORITHM_FOURIER,
    // The RecurrenceInputs -> float32 sequence[steps, directions, batch, units], and the last
    // hidden and cell states. Past its length an item keeps its states and gives zeros; of length
    // 0, it ends with zeros. The second direction runs backwards.
    ALGORITHM_RECURRENCE,
    // These two are kernels that the CPU chooses for other nodes; see the builder's cpu/dense.h.
    // x[planes, height, width] and optional factors -> the maximum or sum of each window, times the
    // factor of its place in the plane. All are float32.
    ALGORITHM_POOL,
    // left[batch, rows, depth] and right[batch, depth, columns] -> their products. All are float32,
    // float64, int32 or int64.
    ALGORITHM_MATMUL,
    // x[count, side, side] -> the determinant of each. Both are float32 or float64.
    ALGORITHM_DETERMINANT,
    // x[count] -> its bytes, as another type of the same size.
    ALGORITHM_BIT_CAST,
    // float32 image[pictures, height, width, channels], each region's int64 picture[count], and the
    // spans of its bins, float32 [count, rows, 4] and [count, columns, 4] -> each bin's samples,
    // joined, as float32 [count, rows, columns, channels]. A bin with none gives 0. See regions.h.
    ALGORITHM_REGIONS,
    ALGORITHM_COUNT
} AlgorithmKind;

enum {
    MAX_ALGORITHM_TENSORS = 12, // inputs and outputs together
    MAX_ALGORITHM_ARGUMENTS = 17
};

// ---- The arguments of each, in order ----

enum {
    SCAN_OUTER,
    SCAN_LENGTH,
    SCAN_INNER,
    SCAN_OPERATION, // OP_ADD or OP_MULTIPLY
    SCAN_ARGUMENTS
};

enum {
    COMPACT_LENGTH,
    COMPACT_ARGUMENTS
};

enum {
    SCATTER_OUTER,
    SCATTER_PLACES,
    SCATTER_COUNT,
    SCATTER_INNER,
    SCATTER_MOVES_ROWS, // the indices lack the inner axis
    SCATTER_MERGE,      // OP_ADD, OP_MULTIPLY, OP_MIN, OP_MAX or SCATTER_REPLACE
    SCATTER_ARGUMENTS
};

#define SCATTER_REPLACE OP_SELECT

enum {
    TOP_K_ROWS,
    TOP_K_LENGTH,
    TOP_K_WIDTH,
    TOP_K_WANTED, // k. It is the length if the width is not 1, or if places are asked for.
    TOP_K_LARGEST,
    TOP_K_NAN_FIRST, // or else last
    TOP_K_GIVES_PLACES,
    TOP_K_ARGUMENTS
};

enum {
    NMS_BATCHES,
    NMS_CLASSES,
    NMS_LENGTH,
    NMS_MOST, // picks for one class of one batch; the limit may lower it
    NMS_IS_CENTERED,
    NMS_CANDIDATES, // only this many of a class's best boxes take part
    NMS_IS_PADDED,
    NMS_ARGUMENTS
};

enum {
    NMS_BOXES,
    NMS_SCORES,
    NMS_LIMIT,
    NMS_IOU_THRESHOLD,
    NMS_SCORE_THRESHOLD,
    NMS_INPUTS
};

// What the CPU's scratch for those two is counted in.
enum {
    CPU_SORT_BYTES = 32,   // for each item that is sorted
    CPU_TOP_K_SLACK = 320, // items beyond 2k that a selection holds
    CPU_NMS_GROUP = 16,    // boxes that are compared at once
    CPU_NMS_BOX_BYTES = 20
};

enum {
    FOURIER_OUTER,
    FOURIER_FRAMES,
    FOURIER_INNER,
    FOURIER_LENGTH,
    FOURIER_SAMPLES,
    FOURIER_HOP,
    FOURIER_BINS,
    FOURIER_INPUT_PARTS, // 1 for real numbers, 2 for complex ones
    FOURIER_OUTPUT_PARTS,
    FOURIER_IS_INVERSE,
    FOURIER_ARGUMENTS
};

enum {
    RECURRENCE_STEPS,
    RECURRENCE_BATCH,
    RECURRENCE_DIRECTIONS,
    RECURRENCE_UNITS,
    RECURRENCE_CELL,
    RECURRENCE_IS_REVERSED,
    // Three, in ONNX's order. Each is OP_SIGMOID, OP_TANH, or OP_MAX for a ReLU.
    RECURRENCE_ACTIVATION,
    RECURRENCE_ARGUMENTS = RECURRENCE_ACTIVATION + 3
};

// All but the first two may be left out. Gates are in ONNX's order.
typedef enum RecurrenceInput {
    RECURRENCE_SUMS,    // [steps, batch, directions, gates, units]: the input's part, with biases
    RECURRENCE_WEIGHTS, // [directions, gates, units, units]; a kernel gets them packed
    RECURRENCE_BIAS,    // [directions, units]: what CELL_GRU_RESET_LAST adds before it resets
    RECURRENCE_LENGTHS, // int64 [batch]
    RECURRENCE_HIDDEN,  // [directions, batch, units]
    RECURRENCE_CELL_STATE,
    RECURRENCE_INPUTS
} RecurrenceInput;

typedef enum RecurrentCell {
    CELL_RNN,
    CELL_GRU,
    CELL_GRU_RESET_LAST,
    CELL_LSTM
} RecurrentCell;

static inline int gate_count(RecurrentCell cell) {
    return cell == CELL_RNN ? 1 : cell == CELL_LSTM ? 4 : 3;
}

enum {
    CPU_RECURRENCE_ITEMS = 24 // whose sums a thread's scratch holds
};

enum { // of each axis
    POOL_INPUT,
    POOL_OUTPUT,
    POOL_TAPS,
    POOL_STRIDE,
    POOL_DILATION,
    POOL_PADDING,
    POOL_FACTOR_STEP,
    POOL_AXIS_ARGUMENTS
};

enum {
    POOL_OPERATION, // OP_REDUCE_MAX or OP_REDUCE_SUM
    POOL_PLANES,
    POOL_Y,
    POOL_X = POOL_Y + POOL_AXIS_ARGUMENTS,
    POOL_CHANNELS = POOL_X + POOL_AXIS_ARGUMENTS, // that lie together at each position
    POOL_ARGUMENTS
};

enum {
    MATMUL_BATCH,
    MATMUL_ROWS,
    MATMUL_COLUMNS,
    MATMUL_DEPTH,
    MATMUL_LEFT_STEP, // from one matrix to the next; 0 if there is one for all
    MATMUL_RIGHT_STEP,
    MATMUL_ARGUMENTS
};

enum {
    DETERMINANT_COUNT,
    DETERMINANT_SIDE,
    DETERMINANT_ARGUMENTS
};

enum {
    BIT_CAST_COUNT,
    BIT_CAST_FROM,
    BIT_CAST_TO,
    BIT_CAST_ARGUMENTS
};

enum {
    REGIONS_HEIGHT,
    REGIONS_WIDTH,
    REGIONS_CHANNELS,
    REGIONS_COUNT,
    REGIONS_ROWS,
    REGIONS_COLUMNS,
    REGIONS_POOLING,
    REGIONS_ARGUMENTS
};

enum {
    REGIONS_IMAGE,
    REGIONS_PICTURES,
    REGIONS_ROW_SPANS,
    REGIONS_COLUMN_SPANS,
    REGIONS_INPUTS
};

typedef enum RegionPooling {
    REGIONS_SUM,          // of the bilinear samples
    REGIONS_WEIGHTED_MAX, // of their four terms
    REGIONS_PIXEL_MAX     // of samples that are whole pixels
} RegionPooling;

#endif
