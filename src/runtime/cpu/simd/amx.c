// Products on the tiles of Intel's AMX. The other kernels are those of avx512.c.
//
// A tile has 16 rows of 16 words, and a word is a quad of bytes or a pair of bfloat16. So 16 rows
// of a panel of either are a tile as they lie. Tiles 0 to 3 hold sums, 4 and 5 the left side, and 6
// and 7 the right.
#include "runtime/cpu/kernels.h"

#if defined(__x86_64__) && defined(COMPILES_MATRIX_EXTENSIONS)
#include "runtime/cpu/simd/avx512_bfloats.h"

#include "runtime/cpu/simd/bfloat_pairs.h"
#include "runtime/cpu/simd/quad_sums.h"

enum {
    SIDE = 16,
    LINE_BYTES = SIDE * sizeof(int32_t),
    STRIP_ROWS = 2 * SIDE,
    MOST_STEPS = CPU_MOST_PACKED_TERMS / 2 / SIDE,
    MOST_COPIES = 8 // steps, so that copies of the left side stay in the first-level cache
};

#define LOAD_TILE(tile, from, step)                                                                \
    __asm__ volatile("tileloadd (%0,%1), %%tmm" #tile ::"r"(from), "r"((ptrdiff_t)(step))          \
                     : "memory")
#define STORE_TILE(tile, to, step)                                                                 \
    __asm__ volatile("tilestored %%tmm" #tile ", (%0,%1)" ::"r"(to), "r"((ptrdiff_t)(step))        \
                     : "memory")
#define MULTIPLY_TILES(has_bytes, sums, left, right)                                               \
    do {                                                                                           \
        if (has_bytes) {                                                                           \
            __asm__ volatile("tdpbusd %%tmm" #right ", %%tmm" #left ", %%tmm" #sums ::);           \
        } else {                                                                                   \
            __asm__ volatile("tdpbf16ps %%tmm" #right ", %%tmm" #left ", %%tmm" #sums ::);         \
        }                                                                                          \
    } while (0)

// Other code on this thread may shape the tiles too, so each call does it anew.
static void configure_tiles(void) {
    static const _Alignas(64) struct {
        uint8_t palette[16];
        uint16_t row_bytes[16];
        uint8_t rows[16];
    } SHAPES = {{1}, {64, 64, 64, 64, 64, 64, 64, 64}, {16, 16, 16, 16, 16, 16, 16, 16}};
    __asm__ volatile("ldtilecfg %0" ::"m"(SHAPES));
}

static void release_tiles(void) {
    __asm__ volatile("tilerelease");
}

// Sixteen words of each sum.
typedef struct TileStep {
    const void *left[2];
    ptrdiff_t right; // in words
} TileStep;

// Up to two tiles of rows, and the steps that wait to be added to their sums.
typedef struct TileStrip {
    int row;
    int rows;
    ptrdiff_t left_steps[2]; // between rows, in bytes
    int count;
    TileStep steps[MOST_STEPS];
    const Words *start; // of every row's sums, until they have begun
    int first_line;     // these two are its share of fetching the upcoming weights
    int end_line;
    WordTile sums[STRIP_ROWS / MAX_KERNEL_ROWS];
} TileStrip;

INLINE void add_steps_to(const ProductBlock *block, TileStrip *strip, int panel, bool has_bytes) {
    const bool is_tall = strip->rows > SIDE;
    const bool is_wide = block->columns > (panel + 1) * SIDE;
    const ptrdiff_t sum_step = sizeof strip->sums[0][0];
    Words *upper = &strip->sums[0][0][panel];
    Words *lower = &strip->sums[SIDE / MAX_KERNEL_ROWS][0][panel];
    const Words *upper_start = strip->start ? strip->start + panel : upper;
    const Words *lower_start = strip->start ? upper_start : lower;
    ptrdiff_t start_step = strip->start ? 0 : sum_step;
    LOAD_TILE(0, upper_start, start_step);
    if (is_wide) {
        LOAD_TILE(1, upper_start + 1, start_step);
    }
    if (is_tall) {
        LOAD_TILE(2, lower_start, start_step);
    }
    if (is_tall && is_wide) {
        LOAD_TILE(3, lower_start + 1, start_step);
    }
    for (const TileStep *step = strip->steps; step < strip->steps + strip->count; step++) {
        ptrdiff_t offset = panel * block->panel_step + step->right;
        const int32_t *right = (const int32_t *)block->right + offset;
        LOAD_TILE(4, step->left[0], strip->left_steps[0]);
        LOAD_TILE(6, right, LINE_BYTES);
        MULTIPLY_TILES(has_bytes, 0, 4, 6);
        if (is_wide) {
            LOAD_TILE(7, right + block->panel_step, LINE_BYTES);
            MULTIPLY_TILES(has_bytes, 1, 4, 7);
        }
        if (is_tall) {
            LOAD_TILE(5, step->left[1], strip->left_steps[1]);
            MULTIPLY_TILES(has_bytes, 2, 5, 6);
        }
        if (is_tall && is_wide) {
            MULTIPLY_TILES(has_bytes, 3, 5, 7);
        }
        for (ptrdiff_t line = strip->first_line; line < strip->end_line; line++) {
            const float *upcoming = float_at(block->upcoming, offset + line * SIDE);
            __builtin_prefetch(upcoming, 0, 2);
            __builtin_prefetch(float_at(upcoming, is_wide ? block->panel_step : 0), 0, 2);
        }
    }
    STORE_TILE(0, upper, sum_step);
    if (is_wide) {
        STORE_TILE(1, upper + 1, sum_step);
    }
    if (is_tall) {
        STORE_TILE(2, lower, sum_step);
    }
    if (is_tall && is_wide) {
        STORE_TILE(3, lower + 1, sum_step);
    }
}

static void add_steps(const ProductBlock *block, TileStrip *strip) {
    for (int column = 0; column < block->columns; column += 2 * SIDE) {
        add_steps_to(block, strip, column / SIDE, true);
    }
    strip->start = NULL;
    strip->count = 0;
}

// ---- Bytes ----

// Whether it is a whole tile of evenly spaced rows.
static bool is_tile(const ptrdiff_t *offsets, int rows) {
    bool is_even = rows >= SIDE;
    for (int i = 2; i < SIDE && is_even; i++) {
        is_even = offsets[i] - offsets[i - 1] == offsets[1] - offsets[0];
    }
    return is_even;
}

static void sum_quad_strip(const ProductBlock *block, TileStrip *strip) {
    Words copies[MOST_COPIES][2][SIDE];
    const ptrdiff_t *offsets[2] = {0};
    bool is_in_place[2] = {0};
    int tiles = strip->rows > SIDE ? 2 : 1;
    for (int i = 0; i < tiles; i++) {
        offsets[i] = block->left_rows + strip->row + (ptrdiff_t)i * SIDE;
        is_in_place[i] = block->length % SIDE == 0 && is_tile(offsets[i], strip->rows - i * SIDE);
        strip->left_steps[i] =
            is_in_place[i] ? (offsets[i][1] - offsets[i][0]) * CPU_QUAD : LINE_BYTES;
    }
    for (const Run *run = block->runs; run < block->runs_end; run++) {
        for (int done = 0; done < block->length; done += SIDE) {
            if (strip->count == MOST_COPIES) {
                add_steps(block, strip);
            }
            // The last step overlaps the one before, with zeros on the left, to keep to the
            // weights.
            ptrdiff_t first = done + SIDE > block->length ? block->length - SIDE : done;
            Mask is_new = (Mask)~first_lanes(done - (int)first);
            const float *left = block->left + run->left + first;
            TileStep *step = &strip->steps[strip->count];
            step->right = run->right + first * CPU_PANEL;
            for (int i = 0; i < tiles; i++) {
                Words *copy = copies[strip->count][i];
                step->left[i] = is_in_place[i] ? (const void *)(left + offsets[i][0]) : copy;
                int rows = is_in_place[i] ? 0 : lanes_of(strip->rows - i * SIDE);
                for (int row = 0; row < rows; row++) {
                    copy[row] = (Words)_mm512_maskz_loadu_epi32(is_new, left + offsets[i][row]);
                }
            }
            strip->count++;
        }
    }
    add_steps(block, strip);
}

static void multiply_quad_strips(const ProductBlock *block, const ByteBlock *bytes, int column) {
    Words start[MAX_KERNEL_VECTORS];
    start_quad_sums(block, bytes, column, 0, start);
    Finish finish;
    prepare_finish(block, bytes, column, &finish);
    int strips = (block->rows + STRIP_ROWS - 1) / STRIP_ROWS;
    for (int i = 0; i < strips; i++) {
        TileStrip strip;
        strip.row = i * STRIP_ROWS;
        strip.rows = i + 1 < strips ? STRIP_ROWS : block->rows - strip.row;
        strip.count = 0;
        strip.start = start;
        strip.first_line = i * SIDE / strips;
        strip.end_line = block->upcoming ? (i + 1) * SIDE / strips : 0;
        if (bytes->is_last) {
            prefetch_finish(block, &finish, &(Tile){.row = strip.row, .rows = strip.rows});
        }
        sum_quad_strip(block, &strip);
        for (int row = 0; row < strip.rows; row += MAX_KERNEL_ROWS) {
            int rows = strip.rows - row < MAX_KERNEL_ROWS ? strip.rows - row : MAX_KERNEL_ROWS;
            Tile tile = {.row = strip.row + row, .rows = rows, .column = column};
            end_quad_tile(block, bytes, &finish, &tile, strip.sums[row / MAX_KERNEL_ROWS]);
        }
    }
}

void multiply_quads_with_amx(const ProductBlock *whole, const ByteBlock *bytes) {
    if (whole->length < SIDE || whole->rows < SIDE / 2) {
        multiply_quads_with_vnni(whole, bytes);
        return;
    }
    configure_tiles();
    for (int column = 0; column < whole->columns; column += TILE_COLUMNS) {
        ProductBlock block = columns_from(whole, column, CPU_QUAD);
        multiply_quad_strips(&block, bytes, column);
    }
    release_tiles();
}

// ---- Pairs of bfloat16 ----

static void pack_bfloats(const ProductBlock *block, PackedRows *packed) {
    round_rows(block, packed);
}

OUTLINE void finish_bfloat_strip(const ProductBlock *block, TileStrip *strip) {
    for (int row = 0; row < strip->rows; row += MAX_KERNEL_ROWS) {
        Sums sums;
        UNROLLED
        for (int i = 0; i < MAX_KERNEL_ROWS; i++) {
            UNROLLED
            for (int j = 0; j < BFLOAT_VECTORS; j++) {
                sums[i][j] = (Vector)strip->sums[row / MAX_KERNEL_ROWS][i][j];
            }
        }
        int rows = strip->rows - row < MAX_KERNEL_ROWS ? strip->rows - row : MAX_KERNEL_ROWS;
        finish_bare_tile(block, (Tile){.row = strip->row + row, .rows = rows}, sums,
                         MAX_KERNEL_ROWS, BFLOAT_VECTORS);
    }
}

static void multiply_bfloat_strips(const ProductBlock *block, const PackedRows *packed) {
    static const Words ZEROS[BFLOAT_VECTORS];
    TileStrip strip;
    strip.left_steps[0] = strip.left_steps[1] = packed->step * (ptrdiff_t)sizeof(int32_t);
    strip.count = packed_words(block) / SIDE;
    strip.start = ZEROS;
    strip.first_line = strip.end_line = 0;
    for (strip.row = 0; strip.row < block->rows; strip.row += STRIP_ROWS) {
        strip.rows = block->rows - strip.row < STRIP_ROWS ? block->rows - strip.row : STRIP_ROWS;
        const int32_t *left = (const int32_t *)packed->data + strip.row * packed->step;
        for (ptrdiff_t i = 0; i < strip.count; i++, left += SIDE) {
            strip.steps[i] = (TileStep){{left, left + SIDE * packed->step}, i * SIDE * CPU_PANEL};
        }
        for (int row = 0; row < strip.rows; row += MAX_KERNEL_ROWS) {
            prefetch_destination(block, &(Tile){.row = strip.row + row}, MAX_KERNEL_ROWS,
                                 BFLOAT_VECTORS);
        }
        add_steps_to(block, &strip, 0, false);
        finish_bfloat_strip(block, &strip);
    }
}

static void multiply_bfloats(const ProductBlock *whole, const PackedRows *packed) {
    configure_tiles();
    for (int column = 0; column < whole->columns; column += BFLOAT_COLUMNS) {
        ProductBlock block = round_weights(whole, column, packed);
        multiply_bfloat_strips(&block, packed);
    }
    release_tiles();
}

const Shortcut AMX_BFLOATS = {.row_multiple = STRIP_ROWS,
                              .outruns_winograd = true,
                              .pack = pack_bfloats,
                              .multiply = multiply_bfloats};
#endif
