#include "builder/targets/cuda/statistics/statistics.h"

#include "base/element.h"
#include "builder/ir/group.h"
#include "builder/ir/layout.h"
#include "builder/ir/node.h"
#include "builder/targets/cuda/lower.h"
#include "builder/targets/cuda/source/emit.h"

enum {
    FARTHEST_READER = 8, // in nodes after the producer
    // With fewer pixels in a tile, its totals would be nearly as much to read as the tile.
    FEWEST_TILE_PIXELS = 32,
    FEWEST_REREAD_BYTES = 4 << 20, // below which the launch that is saved matters more
    MOST_LONE_SLICES = 4           // that a thread joins without a team
};

// The tiles' totals that one launch has left for a reduction.
typedef struct Gathered {
    ChannelReduction reduction;
    ImageTiles tiles;
    Tensor *totals;        // [image, slice, total, channel]
    const Expr *condition; // the sizes at which that launch runs
    const struct Gathered *earlier;
} Gathered;

// ---- Tiles ----

static const Expr *image_height(const ImageTiles *tiles) {
    const Tensor *tensor = tiles->images.tensor;
    return tiles->height ? tensor->shape.dims[2] : expr_integer(tensor->graph, 1);
}

static const Expr *image_width(const ImageTiles *tiles) {
    return tiles->height ? tiles->images.tensor->shape.dims[3] : image_pixels(tiles->images);
}

static int tile_height(const ImageTiles *tiles) {
    return tiles->height ? tiles->height : 1;
}

// Whether an image may begin in the middle of a tile.
static bool is_shifted(const ImageTiles *tiles) {
    return !tiles->height && !expr_is_multiple(image_width(tiles), tiles->width) &&
           tiles->images.tensor->shape.dims[0]->max > 1;
}

static const Expr *tiles_across(const ImageTiles *tiles) {
    const Expr *width = image_width(tiles);
    return expr_plus(expr_ceil_divide(width, expr_integer(width->graph, tiles->width)),
                     is_shifted(tiles));
}

static const Expr *slices_of_image(const ImageTiles *tiles) {
    const Expr *height = image_height(tiles);
    return expr_multiply(expr_ceil_divide(height, expr_integer(height->graph, tile_height(tiles))),
                         tiles_across(tiles));
}

// How much of 0 to `extent` lies within `length` from `begin`.
static const Expr *overlap(const Expr *begin, int length, const Expr *extent) {
    const Expr *zero = expr_integer(begin->graph, 0);
    return expr_max(
        expr_subtract(expr_min(expr_plus(begin, length), extent), expr_max(begin, zero)), zero);
}

static const Expr *pixels_in_slice(const ImageTiles *tiles, const Expr *image, const Expr *slice) {
    const Expr *across = tiles_across(tiles);
    const Expr *top = expr_times(expr_floor_divide(slice, across), tile_height(tiles));
    const Expr *left = expr_times(expr_modulo(slice, across), tiles->width);
    if (is_shifted(tiles)) {
        left = expr_subtract(left, expr_modulo(expr_multiply(image, image_width(tiles)),
                                               expr_integer(image->graph, tiles->width)));
    }
    return expr_multiply(overlap(top, tile_height(tiles), image_height(tiles)),
                         overlap(left, tiles->width, image_width(tiles)));
}

// ---- The producer ----

static bool computes_everything(const Node *node) {
    for (int axis = 0; axis < node->axis_count; axis++) {
        if (node->windows[axis].begin || node->windows[axis].extent) {
            return false;
        }
    }
    return !node->saves_scratch;
}

static bool is_worth_gathering(const Lowering *lowering, const ImageTiles *tiles) {
    const Tensor *tensor = tiles->images.tensor;
    const Expr *elements = shape_element_count(tensor->graph, &tensor->shape);
    int64_t pixels = plan_estimate(lowering->plan, image_pixels(tiles->images));
    int64_t slices = plan_estimate(lowering->plan, slices_of_image(tiles));
    // A GEMM's many short blocks wait longer for their own stores than a reduction takes to read a
    // tensor that the cache holds.
    const DeviceTraits *device = lowering->device;
    int64_t bytes = plan_estimate(lowering->plan, tensor_stored_bytes(tensor));
    if (!tiles->height && bytes > FEWEST_REREAD_BYTES &&
        2 * (double)bytes < device->memory.cache_bytes) {
        return false;
    }
    return !lowering->is_trial && !(elements->contents & HAS_REPEAT_INDEX) &&
           tensor->order[tensor->shape.rank - 1] == tiles->images.channel_axis &&
           pixels >= FEWEST_TILE_PIXELS * slices && (tiles->height || pixels >= tiles->width);
}

static bool find_reduction(const Lowering *lowering, Images images, ChannelReduction *found) {
    const Node *producer = plan_node_at(lowering->plan, 0);
    for (int i = 1; producer && computes_everything(producer) && i <= FARTHEST_READER; i++) {
        const Node *node = plan_node_at(lowering->plan, i);
        if (node && node->group && node->group->kind == GROUP_EXCITATION) {
            node = node->group->members.items[0];
        }
        if (node && node->repeat == producer->repeat && computes_everything(node) &&
            as_channel_reduction(node, images, found)) {
            return true;
        }
    }
    return false;
}

static int term_lanes(const ImageTiles *tiles) {
    const Tensor *tensor = tiles->images.tensor;
    const Expr *channels = tensor->shape.dims[tiles->images.channel_axis];
    int lanes = type_size(tensor->stored_type) <= 2 ? MAX_LANES : MAX_LANES / 2;
    while (lanes > 1 && (!expr_is_multiple(channels, lanes) || tiles->channels % lanes != 0 ||
                         tiles->channel_step % lanes != 0)) {
        lanes /= 2;
    }
    return lanes;
}

// The place of a statistic's sum among the totals. Its spread comes next.
static int first_total(const ChannelReduction *reduction, int statistic) {
    int total = 0;
    for (int i = 0; i < statistic; i++) {
        total += 1 + reduction->statistics[i].has_spread;
    }
    return total;
}

static void emit_read_terms(Kernel *kernel, const Gathered *gathered, int lanes) {
    const ChannelReduction *reduction = &gathered->reduction;
    const ImageTiles *tiles = &gathered->tiles;
    Graph *graph = kernel->lowering->graph;
    const Expr *const *dims = gathered->totals->shape.dims;
    const Expr *pixel =
        expr_add(expr_multiply(expr_index(AXIS_ROW, image_height(tiles)), image_width(tiles)),
                 expr_index(AXIS_PIXEL, image_width(tiles)));
    const Expr *vector = expr_index(AXIS_COLUMN, expr_integer(graph, dims[3]->max / lanes));
    ExprList terms = {0};
    for (int i = 0; i < reduction->count * lanes; i++) {
        const Expr *offset = image_offset(tiles->images, expr_index(AXIS_BATCH, dims[0]), pixel,
                                          expr_plus(expr_times(vector, lanes), i % lanes));
        const Expr *element = expr_read(tiles->images.tensor, offset, expr_integer(graph, 1));
        LIST_PUSH(graph->work, terms,
                  expr_replace(reduction->statistics[i / lanes].term, reduction->element, element));
    }
    Scope *body =
        open_spot_function(kernel, "void read_terms(Spot spot, int vector, float *terms)");
    bind_axis(body, AXIS_COLUMN, "vector");
    emit_array(body, "terms", &terms);
    close_scope(body);
}

static void emit_totals_of(Kernel *kernel, Tensor *totals) {
    const Expr *zero = expr_integer(totals->graph, 0);
    const Expr *indices[] = {expr_index(AXIS_BATCH, totals->shape.dims[0]),
                             expr_index(AXIS_ROW, totals->shape.dims[1]), zero, zero};
    Scope *body = open_function(kernel, "float *totals_of(int image, int slice)");
    bind_axis(body, AXIS_BATCH, "image");
    bind_axis(body, AXIS_ROW, "slice");
    const char *offset = emit_value(body, tensor_offset(totals, indices));
    emit_line(body, "return %s + %s;", kernel_written_tensor(kernel, totals), offset);
    close_scope(body);
}

static void define_terms(Kernel *kernel, const ChannelReduction *reduction) {
    int spread = 0;
    int greatest = 0;
    for (int i = 0; i < reduction->count; i++) {
        spread |= reduction->statistics[i].has_spread << i;
        greatest |= reduction->statistics[i].is_greatest << i;
        kernel_also_computes(kernel, reduction->statistics[i].term);
    }
    kernel_define(kernel, "STATISTICS", reduction->count);
    kernel_define(kernel, "SPREAD_TERMS", spread);
    kernel_define(kernel, "GREATEST_TERMS", greatest);
    kernel_define(kernel, "TOTALS", first_total(reduction, reduction->count));
}

static int shared_bytes_for(const ImageTiles *tiles, const ChannelReduction *reduction) {
    int down = tiles->threads / (tiles->channels / term_lanes(tiles));
    int rows = first_total(reduction, reduction->count) * down + reduction->count;
    return rows * tiles->channels * (int)sizeof(float);
}

int emit_statistics(Kernel *kernel, const ImageTiles *tiles, int shared_bytes) {
    const Lowering *lowering = kernel->lowering;
    Graph *graph = lowering->graph;
    ChannelReduction reduction;
    if (!find_reduction(lowering, tiles->images, &reduction) ||
        !is_worth_gathering(lowering, tiles) ||
        tiles->channels > tiles->threads * term_lanes(tiles) ||
        (tiles->most_bytes > 0 && shared_bytes_for(tiles, &reduction) > tiles->most_bytes)) {
        kernel_define(kernel, "STATISTICS", 0);
        return shared_bytes;
    }
    const Shape *stored = &tiles->images.tensor->shape;
    int totals = first_total(&reduction, reduction.count);
    const Shape shape = {4,
                         {stored->dims[0], slices_of_image(tiles), expr_integer(graph, totals),
                          stored->dims[tiles->images.channel_axis]}};
    Gathered *gathered = WORK_NEW(graph->work, Gathered, 1);
    *gathered = (Gathered){reduction, *tiles, graph_tensor(graph, THIMBLE_FLOAT32, &shape),
                           lowering->condition ? lowering->condition : expr_integer(graph, 1),
                           lowering->kernels->gathered};
    gathered->totals->lasts_one_round = true;
    lowering->kernels->gathered = gathered;

    int lanes = term_lanes(tiles);
    define_terms(kernel, &reduction);
    kernel_define(kernel, "TERM_LANES", lanes);
    kernel_define(kernel, "REGION_H", tile_height(tiles));
    kernel_define(kernel, "REGION_W", tiles->width);
    kernel_define(kernel, "REGION_CHANNELS", tiles->channels);
    kernel_define_size(kernel, "image_height", image_height(tiles));
    kernel_define_size(kernel, "image_width", image_width(tiles));
    kernel_define_size(kernel, "image_channels", shape.dims[3]);
    emit_read_terms(kernel, gathered, lanes);
    emit_totals_of(kernel, gathered->totals);

    int needed = shared_bytes_for(tiles, &reduction);
    return needed > shared_bytes ? needed : shared_bytes;
}

// ---- The join ----

typedef struct Joiner {
    const Gathered *gathered;
    const Expr *indices[4]; // into the totals
    const Expr *pixels;     // of that slice, which holds nothing if there are none
} Joiner;

static const Expr *load_total(Joiner *joiner, int total) {
    Graph *graph = joiner->pixels->graph;
    joiner->indices[2] = expr_integer(graph, total);
    return expr_load_if(joiner->gathered->totals, joiner->indices,
                        expr_less(expr_integer(graph, 0), joiner->pixels));
}

// The spreads within the slices, and that of the slices' means.
static const Expr *joined_variance(Joiner *joiner, int total) {
    const Node *map = joiner->gathered->reduction.map;
    Graph *graph = joiner->pixels->graph;
    const Expr *count = expr_convert(node_extent_product(map, map->reduced), VALUE_FLOAT);
    const Expr *pixels = expr_convert(joiner->pixels, VALUE_FLOAT);
    const Expr *sum = load_total(joiner, total);
    const Expr *own_mean = expr_divide(sum, expr_max(pixels, expr_number(graph, VALUE_FLOAT, 1)));
    const Expr *distance =
        expr_subtract(own_mean, expr_divide(expr_reduce(OP_REDUCE_SUM, sum), count));
    const Expr *spread = expr_add(load_total(joiner, total + 1),
                                  expr_multiply(expr_multiply(pixels, distance), distance));
    return expr_divide(expr_reduce(OP_REDUCE_SUM, spread), count);
}

static const Expr *join_totals(const Expr *part, void *user) {
    Joiner *joiner = user;
    const ChannelReduction *reduction = &joiner->gathered->reduction;
    if (!operation_is_reduction(part->op)) {
        return part;
    }
    int total = first_total(reduction, find_statistic(reduction, part));
    if (part->op == OP_REDUCE_VARIANCE) {
        return joined_variance(joiner, total);
    }
    const Expr *term = load_total(joiner, total);
    if (part->op == OP_REDUCE_MAX) {
        term = expr_select(term->arguments[0], term, reduction_start(part));
    }
    return expr_reduce(part->op, term);
}

static Node join_gathered(const Gathered *gathered) {
    const Node *map = gathered->reduction.map;
    Graph *graph = gathered->totals->graph;
    const Expr *const *dims = gathered->totals->shape.dims;
    const Expr *members = expr_integer(graph, gathered->reduction.group_channels);
    int term_axis = __builtin_ctz(map->reduced);
    Node join = *map;
    for (int axis = 0; axis < map->axis_count; axis++) {
        join.extents[axis] = map->reduced >> axis & 1 ? expr_integer(graph, 1) : map->extents[axis];
    }
    join.extents[term_axis] = expr_multiply(dims[1], members);

    const Expr *term = node_index(&join, term_axis);
    const Expr *first = expr_multiply(group_number(map), members);
    const Expr *image = expr_floor_divide(first, dims[3]);
    const Expr *slice = expr_floor_divide(term, members);
    const Expr *channel = expr_add(expr_modulo(first, dims[3]), expr_modulo(term, members));
    Joiner joiner = {
        gathered, {image, slice, NULL, channel}, pixels_in_slice(&gathered->tiles, image, slice)};
    node_rewrite(&join, join_totals, &joiner);
    return join;
}

// The latest for this map from before `later`, which is NULL at first.
static const Gathered *next_gathered(const Lowering *lowering, const Node *map,
                                     const Gathered *later) {
    // Those of other profiles are older, and unknown to this plan.
    for (const Gathered *gathered = later ? later->earlier : lowering->kernels->gathered;
         gathered && plan_has_buffer(lowering->plan, gathered->totals);
         gathered = gathered->earlier) {
        if (gathered->reduction.map->outputs[0] == map->outputs[0]) {
            return gathered;
        }
    }
    return NULL;
}

bool find_only_join(const Lowering *lowering, const Node *map, Node *join) {
    const Gathered *gathered = next_gathered(lowering, map, NULL);
    if (!gathered || !expr_is(gathered->condition, 1)) {
        return false;
    }
    *join = join_gathered(gathered);
    return true;
}

void lower_with_statistics(const Lowering *lowering, const Node *map) {
    const Expr *is_left = expr_integer(lowering->graph, 1);
    for (const Gathered *gathered = next_gathered(lowering, map, NULL); gathered;
         gathered = next_gathered(lowering, map, gathered)) {
        const Lowering there = lowering_if(lowering, gathered->condition);
        const Node join = join_gathered(gathered);
        bool is_short = node_extent_product(&join, join.reduced)->max <= MOST_LONE_SLICES;
        (is_short ? cuda_lower_map : cuda_lower_reduction)(&there, &join, "join tiles");
        plan_default_effort(lowering->plan, &join);
        is_left = expr_and(is_left, expr_not(gathered->condition));
    }
    const Lowering rest = lowering_if(lowering, is_left);
    if (!expr_is(is_left, 0)) {
        cuda_lower_map(expr_is(is_left, 1) ? lowering : &rest, map, NULL);
    }
}
