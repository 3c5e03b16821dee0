// Generates what kernels/excitation.cu needs. Each layer is a map with one sum. The pooling is the
// first if it has little to read, and otherwise has launches of its own.
#include "base/element.h"
#include "builder/ir/bytes.h"
#include "builder/ir/group.h"
#include "builder/ir/layout.h"
#include "builder/ir/node.h"
#include "builder/ir/quantized.h"
#include "builder/targets/cuda/lower.h"
#include "builder/targets/cuda/source/axes.h"
#include "builder/targets/cuda/statistics/statistics.h"

enum {
    THREADS = 512,
    LONGEST_VECTOR = 4096,
    MOST_SPLIT = 8,
    // What a multiprocessor reads in the time of a launch.
    LAUNCH_BYTES = 128 << 10,
    LEAST_SPLIT_BYTES = 8 << 10
};

static int64_t outputs_of(const Node *node) {
    return node_extent_product(node, ((1U << node->outputs[0]->shape.rank) - 2) & ~node->reduced)
        ->max;
}

// Returns NULL unless the map has just one reduction, which is a sum of floats.
static const Expr *only_sum(const Node *map) {
    ExprList parts = {0};
    expr_collect(map->values[0], &parts);
    const Expr *sum = NULL;
    for (int i = 0; i < parts.count; i++) {
        const Expr *part = parts.items[i];
        if (operation_is_reduction(part->op)) {
            if (sum || part->op != OP_REDUCE_SUM || part->type != VALUE_FLOAT) {
                return NULL;
            }
            sum = part;
        }
    }
    return sum;
}

static int64_t weight_bytes(const Node *group, int member) {
    Node *const *members = group->group->members.items;
    return outputs_of(members[member - 1]) * outputs_of(members[member]) *
           (int64_t)type_size(weight_storage_type(members[member]->right));
}

static int choose_split(const DeviceTraits *device, const Node *group, int64_t images) {
    int split = 1;
    while (split < MOST_SPLIT && 2 * images * split <= device->multiprocessors &&
           weight_bytes(group, 2) / split >= 2 * (int64_t)LEAST_SPLIT_BYTES) {
        split *= 2;
    }
    return split;
}

bool excitation_fits(const DeviceTraits *device, const Node *group) {
    for (int i = 0; i < EXCITATION_MEMBERS; i++) {
        const Node *member = group->group->members.items[i];
        bool is_quantized = i > 0 && (has_byte_weights(member) ||
                                      as_quantized_weights(member, &(QuantizedWeights){0}));
        if (is_quantized || outputs_of(member) > LONGEST_VECTOR ||
            (i + 1 < EXCITATION_MEMBERS && member->values[0]->type != VALUE_FLOAT)) {
            return false;
        }
    }
    // Every image reads the weights again.
    int64_t images = expr_typical(group->extents[0]);
    int64_t waves = (images + device->multiprocessors - 1) / device->multiprocessors;
    int64_t bytes =
        weight_bytes(group, 1) + weight_bytes(group, 2) / choose_split(device, group, images);
    return waves * bytes <= 2 * (int64_t)LAUNCH_BYTES;
}

// With its weights packed so that neighbouring outputs are neighbours.
static Node layer_as_map(const Node *node) {
    Node product = node_as_product(node);
    Graph *graph = node->right->graph;
    const int axes[] = {product.axis_count - 1, node_channel_axis(node)};
    const Shape shape = {2, {product.extents[axes[0]], product.extents[axes[1]]}};
    const Expr *from_packed[MAX_AXES] = {0};
    const Expr *from_product[COUNT_OF(axes)];
    for (int i = 0; i < shape.rank; i++) {
        from_packed[axes[i]] = expr_index(i, shape.dims[i]);
        from_product[i] = node_index(&product, axes[i]);
    }
    Tensor *packed =
        pack_constant(graph, &shape, expr_substitute(product.right, from_packed, MAX_AXES),
                      weight_storage_type(product.right));
    product.right = expr_load(packed, from_product);
    product.kind = NODE_MATMUL;
    return node_as_map(&product);
}

typedef struct ExcitationLayer {
    Node map;
    const Expr *input; // the load that shared memory serves, or NULL
} ExcitationLayer;

static Scope *open_layer_function(Kernel *kernel, const char *name, int number, const char *rest) {
    Scope *body =
        open_function(kernel, work_format(kernel->code.work, "void %s(Layer<%d>, int image, %s)",
                                          name, number, rest));
    bind_axis(body, AXIS_BATCH, "image");
    return body;
}

static void output_indices(const AxisGroup *outputs, int lane, const Expr **indices) {
    const Node *map = outputs->node;
    start_indices(map, indices);
    indices[0] = expr_index(AXIS_BATCH, map->extents[0]);
    move_indices(outputs, expr_index(AXIS_COLUMN, group_size(outputs)),
                 expr_integer(indices[0]->graph, lane), indices);
}

static void emit_terms(Kernel *kernel, const ExcitationLayer *layer, const AxisGroup *outputs,
                       int number) {
    const Node *map = &layer->map;
    Graph *graph = kernel->lowering->graph;
    const AxisGroup terms = axis_group(map, map->reduced, NULL);
    Scope *body = open_function(kernel, work_format(graph->work, "int terms(Layer<%d>)", number));
    kernel_assume_small(kernel, group_size(&terms));
    emit_line(body, "return (int)%s;", emit_value(body, group_size(&terms)));
    close_scope(body);

    body = open_layer_function(kernel, "read_terms", number,
                               "int term, int vector, const float *input, float *terms");
    bind_axis(body, AXIS_TERM, "term");
    bind_axis(body, AXIS_COLUMN, "vector");
    const Expr *term = only_sum(map)->arguments[0];
    if (layer->input) {
        const Expr *element = expr_placeholder(graph, VALUE_FLOAT, 1);
        bind_value(body, element, "input[term]");
        term = expr_replace(term, layer->input, element);
    }
    ExprList values = {0};
    for (int lane = 0; lane < outputs->lanes; lane++) {
        const Expr *indices[MAX_AXES];
        output_indices(outputs, lane, indices);
        move_indices(&terms, expr_index(AXIS_TERM, group_size(&terms)), NULL, indices);
        LIST_PUSH(graph->work, values, value_at(map, term, indices));
    }
    emit_array(body, "terms", &values);
    close_scope(body);
}

static void emit_layer(Kernel *kernel, const ExcitationLayer *layer, int number, bool is_last) {
    const Node *map = &layer->map;
    Graph *graph = kernel->lowering->graph;
    const AxisGroup each = axis_group(map, ~(map->reduced | 1), NULL);
    AxisGroup vectors = each;
    vectors.lanes = group_widest_lanes(&each, MAX_LANES);
    text_append(&kernel->code,
                "    DEVICE constexpr int outputs(Layer<%d>) { return %d; }\n"
                "    DEVICE constexpr int lanes(Layer<%d>) { return %d; }\n",
                number, (int)outputs_of(map), number, vectors.lanes);
    emit_terms(kernel, layer, &vectors, number);

    Scope *body =
        open_layer_function(kernel, "finish", number, "int output, float sum, float *result");
    bind_axis(body, AXIS_COLUMN, "output");
    const Expr *sum = expr_accumulator(graph, VALUE_FLOAT);
    bind_value(body, sum, "sum");
    const Expr *value = expr_replace(map->values[0], only_sum(map), sum);
    const Expr *indices[MAX_AXES];
    output_indices(&each, 0, indices);
    if (is_last) {
        Store store = store_at(map, 0, value, indices);
        emit_stores(body, &(StoreList){&store, 1});
    } else {
        emit_line(body, "result[output] = %s;", emit_value(body, value_at(map, value, indices)));
    }
    close_scope(body);
}

// Returns false if the pooling is better off with all of the GPU.
static bool pooling_as_layer(const Lowering *lowering, const Node *pooling, Node *map) {
    *map = *pooling;
    bool is_joined = find_only_join(lowering, pooling, map);
    const Expr *terms = node_extent_product(map, map->reduced);
    const Expr *largest = largest_load(map);
    if (!largest || !only_sum(map) || !(is_joined || expr_is_constant(terms))) {
        return false;
    }
    int64_t bytes = plan_estimate(lowering->plan, terms) * outputs_of(map) *
                    (int64_t)type_size(largest->tensor->stored_type);
    int order[MAX_AXES];
    node_loop_order(map, order);
    const AxisGroup all = axis_group(map, ~0U, order);
    bool reads_across = all.count == 0 || !(map->reduced >> all.axes[all.count - 1] & 1);
    return bytes <= LAUNCH_BYTES && (is_joined || reads_across);
}

void cuda_lower_excitation(const Lowering *lowering, const Node *group) {
    Graph *graph = lowering->graph;
    ExcitationLayer layers[EXCITATION_MEMBERS] = {0};
    const Node pooling = group_member(group, 0);
    int first = !pooling_as_layer(lowering, &pooling, &layers[0].map);
    if (first > 0) {
        lower_with_statistics(lowering, &pooling);
        plan_default_effort(lowering->plan, &pooling);
    }
    Kernel kernel = kernel_begin(lowering, group);
    int64_t longest = 0;
    for (int i = 0; i < EXCITATION_MEMBERS; i++) {
        const Node member = group_member(group, i);
        if (i > 0) {
            layers[i].map = layer_as_map(&member);
            layers[i].input = i > first ? node_as_product(&member).left : NULL;
        }
        kernel_also_computes(&kernel, member.values[0]);
        longest = outputs_of(&member) > longest ? outputs_of(&member) : longest;
    }
    for (int i = first; i < EXCITATION_MEMBERS; i++) {
        emit_layer(&kernel, &layers[i], i - first, i + 1 == EXCITATION_MEMBERS);
    }
    longest = (longest + MAX_LANES - 1) / MAX_LANES * MAX_LANES;
    int split =
        choose_split(lowering->device, group, plan_estimate(lowering->plan, group->extents[0]));
    kernel_define(&kernel, "SPLIT", split);
    kernel_define(&kernel, "LAYERS", EXCITATION_MEMBERS - first);
    kernel_define(&kernel, "LONGEST", (int)longest);
    const KernelLaunch launch = {
        .family = "excitation",
        .description =
            work_format(graph->work, "%sexcitation (%d to %d to %d)", first ? "" : "squeeze and ",
                        (int)outputs_of(&pooling), (int)outputs_of(&layers[1].map),
                        (int)outputs_of(&layers[2].map)),
        .blocks = expr_times(group->extents[0], split),
        .threads = lowering->device->block_registers >= THREADS * 128 ? THREADS : THREADS / 2,
        .shared_bytes = (int)sizeof(float) * ((int)longest + LONGEST_VECTOR)};
    _Static_assert(THREADS * MAX_LANES <= LONGEST_VECTOR, "room for each thread's sums");
    kernel_launch(&kernel, &launch);
    const Node *counted[] = {&layers[0].map, group->group->members.items[1],
                             group->group->members.items[2]};
    for (int i = first; i < EXCITATION_MEMBERS; i++) {
        plan_count_effort(lowering->plan, counted[i]);
    }
}
