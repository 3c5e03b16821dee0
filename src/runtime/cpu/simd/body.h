// The kernels, written once. A variant makes its tables of them from COMMON_KERNELS, and includes
// this file after defining:
//
//   Vector, Mask           LANES floats, on which + - * / work, and the result of a comparison
//   ACCUMULATORS           the vectors that a product's tile may keep in registers
//   TILE_VECTORS           the width of the widest such tile
//   vector_*               the operations. These are not plain from their names:
//     load_first, store_first  touch only `count` floats, from 1 to LANES; other lanes load as 0
//     at_least, at_most        keep a NaN in x
//     with_sign                takes a magnitude that is not negative
//     scale                    x * 2^exponent, for whole exponents from -250 to 250
//     scale_once               the same from -126 to 127; 128 may give infinity
//     exponent                 floor(log2(x)), for x positive and normal
//     in_register              x, which the compiler then cannot load again for each use
//     zip                      a0 b0 a1 b1 ..., in two vectors
//     permute                  x[lanes[0]] x[lanes[1]] ...
//   Words                  LANES 32-bit integers, on which arithmetic and logic work
//   words_*                from_vector rounds ties to even; store_bytes keeps each low byte
//   sum_bytes              by including sum_quads.h or sum_pairs.h
//   dot_nibbles            see rounded_codes.h
//   DOUBLES_MULTIPLY_ADD   optionally, a fused one for as many bytes of doubles
#include "runtime/cpu/simd/attention.h"
#include "runtime/cpu/simd/byte_stencil.h"
#include "runtime/cpu/simd/bytes.h"
#include "runtime/cpu/simd/codes.h"
#include "runtime/cpu/simd/copy.h"
#include "runtime/cpu/simd/depthwise.h"
#include "runtime/cpu/simd/dots.h"
#include "runtime/cpu/simd/elements.h"
#include "runtime/cpu/simd/elementwise.h"
#include "runtime/cpu/simd/few_rows.h"
#include "runtime/cpu/simd/fold.h"
#include "runtime/cpu/simd/matrices.h"
#include "runtime/cpu/simd/panels.h"
#include "runtime/cpu/simd/quads.h"
#include "runtime/cpu/simd/rounded_codes.h"
#include "runtime/cpu/simd/stencil.h"
#include "runtime/cpu/simd/taps.h"
#include "runtime/cpu/simd/values.h"
#include "runtime/cpu/simd/winograd_lines.h"

// clang-format off
#define COMMON_KERNELS                                                                             \
    .apply = apply,                                                                                \
    .apply_to_values = apply_to_values,                                                            \
    .apply_two = apply_two,                                                                        \
    .choose = choose,                                                                              \
    .copy = copy,                                                                                  \
    .move = move,                                                                                  \
    .copy_where = copy_where,                                                                      \
    .gather_rows = gather_rows,                                                                    \
    .stretch_rows = stretch_rows,                                                                  \
    .load_elements = load_elements,                                                                \
    .store_elements = store_elements,                                                              \
    .widen = widen,                                                                                \
    .interleave_bytes = interleave_bytes,                                                          \
    .read_bytes = read_bytes,                                                                      \
    .store_bytes = store_bytes,                                                                    \
    .fold_each_row = fold_each_row,                                                                \
    .fold_each_column = fold_each_column,                                                          \
    .fold_values = fold_values,                                                                    \
    .all_hold = all_hold,                                                                          \
    .score_keys = score_keys,                                                                      \
    .mix_values = mix_values,                                                                      \
    .fold_taps = fold_taps,                                                                        \
    .multiply_matrices = multiply_matrices,                                                        \
    .multiply_panels = multiply_panels,                                                            \
    .unpack_codes = unpack_codes,                                                                  \
    .prepare_floats = prepare_floats,                                                              \
    .prepare_rounded = prepare_rounded,                                                            \
    .normalize = normalize,                                                                        \
    .multiply_few_rows = multiply_few_rows,                                                        \
    .multiply_codes = multiply_codes,                                                              \
    .multiply_rows = multiply_rows,                                                                \
    .multiply_depthwise = multiply_depthwise,                                                      \
    .depthwise_stencil = depthwise_stencil,                                                                \
    .depthwise_bytes_3x3 = depthwise_bytes_3x3,                                                    \
    .winograd_columns = POINT_PANELS * CPU_PANEL,                                                  \
    .winograd_tile_step = FEWEST_POINT_ROWS,                                                       \
    .winograd_inputs = winograd_inputs,                                                            \
    .winograd_multiply = winograd_multiply,                                                        \
    .winograd_line_inputs = winograd_line_inputs,                                                  \
    .winograd_line_weights = winograd_line_weights,                                                \
    .winograd_line_outputs = winograd_line_outputs,                                                \
    .winograd_outputs = winograd_outputs
// clang-format on
