// What every matrix kernel generates for its way out: start_sums and store_sums.
#ifndef THIMBLE_BUILDER_TARGETS_CUDA_PRODUCTS_EPILOGUE_H
#define THIMBLE_BUILDER_TARGETS_CUDA_PRODUCTS_EPILOGUE_H

#include "builder/targets/cuda/products/gemm.h"
#include "builder/targets/cuda/products/tiling.h"
#include "builder/targets/cuda/statistics/statistics.h"

typedef struct Outlet {
    int tile_n;
    int most_lanes; // columns that a thread stores at once
    int early_sums; // see tiling.h
} Outlet;

// Adds the epilogue that kernels/fragments.cuh lists.
void emit_epilogue(Kernel *kernel, const Gemm *gemm, const Outlet *outlet);
// Adds all that kernels/tile.cuh needs, and returns the number of blocks.
const Expr *emit_tile_parts(Kernel *kernel, const Gemm *gemm, int tile_m, int split,
                            const Outlet *outlet);
// For emit_statistics, where a tile is a run of rows.
ImageTiles product_tiles(const Gemm *gemm, const Tiling *tile);
// Returns NULL unless exactly one of the parts has `x` as an argument.
const Expr *only_user(const ExprList *parts, const Expr *x);
// The largest floats in a value that read memory and do not need the accumulator. One may lie
// within a later one, which must then be replaced first.
ExprList invariant_parts(const Expr *finish);
// RUN of kernels/fragments.cuh, for a warp with this many columns.
int longest_run(int warp_columns);

#endif
