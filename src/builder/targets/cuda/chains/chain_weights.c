#include "builder/targets/cuda/chains/chain_weights.h"

#include "builder/ir/layout.h"
#include "builder/targets/cuda/products/epilogue.h"

void emit_packed(Kernel *kernel, const char *name, const Shape *shape, const Expr *value,
                 thimble_type type) {
    Tensor *packed = pack_constant(value->graph, shape, value, type);
    Scope *body = open_function(kernel, work_format(kernel->code.work, "const void *%s()", name));
    emit_line(body, "return %s;", kernel_tensor(kernel, packed));
    close_scope(body);
}

static const Expr *weight_at(const Node *conv, const Expr *output, const Expr *term) {
    const Shape *weights = &conv->conv.weights;
    const Expr *tap = expr_floor_divide(term, weights->dims[1]);
    const Expr *indices[] = {output, expr_modulo(term, weights->dims[1]),
                             expr_floor_divide(tap, weights->dims[CHAIN_AXIS_X]),
                             expr_modulo(tap, weights->dims[CHAIN_AXIS_X])};
    const Expr *exists = expr_and(expr_less(output, weights->dims[0]),
                                  expr_less(term, expr_integer(term->graph, conv_depth(conv))));
    return expr_guard(expr_substitute(conv->right, indices, COUNT_OF(indices)), exists);
}

void emit_dense(Kernel *kernel, const DenseWeights *dense) {
    enum {
        SLICE,
        GROUP, // of four runs of columns
        BLOCK,
        CHUNK,
        RUN,
        IN_PAIR,
        LANE,
        RANK
    };
    Graph *graph = kernel->lowering->graph;
    int64_t depth = dense->chunks * HALF_CHUNK;
    int64_t group = 4 * (int64_t)dense->run;
    const int64_t dims[RANK] = {tiles_in(conv_depth(dense->conv), (int)depth),
                                dense->columns / group,
                                dense->run / 2,
                                dense->chunks,
                                4,
                                2,
                                HALF_CHUNK};
    const Shape shape = shape_from_dims(graph, dims, RANK);
    const Expr *at[MAX_RANK];
    shape_indices(&shape, at);
    const Expr *column =
        expr_add(expr_add(expr_times(at[GROUP], group), expr_times(at[RUN], dense->run)),
                 expr_add(expr_times(at[BLOCK], 2), at[IN_PAIR]));
    const Expr *term = expr_add(expr_times(at[SLICE], depth),
                                expr_add(expr_times(at[CHUNK], HALF_CHUNK), at[LANE]));
    emit_packed(kernel, dense->name, &shape, weight_at(dense->conv, column, term),
                graph->half_type);
}

// Sets the indices of a line and a channel.
static Shape sliced_lines(Graph *graph, const ChainTiling *tile, int64_t lines, const Expr **line,
                          const Expr **channel) {
    const int64_t dims[] = {tile->slices, lines, tile->slice};
    const Shape shape = shape_from_dims(graph, dims, COUNT_OF(dims));
    const Expr *at[MAX_RANK];
    shape_indices(&shape, at);
    *line = at[1];
    *channel = expr_add(expr_times(at[0], tile->slice), at[2]);
    return shape;
}

static void emit_filters(Kernel *kernel, const Node *filter, const ChainTiling *tile,
                         const ExprList *biases) {
    Graph *graph = kernel->lowering->graph;
    const Expr *line;
    const Expr *channel;
    Shape shape = sliced_lines(graph, tile, conv_depth(filter), &line, &channel);
    emit_packed(kernel, "filter_weights", &shape, weight_at(filter, channel, line),
                graph->half_type);

    shape = sliced_lines(graph, tile, biases->count, &line, &channel);
    const Expr *at_channel[] = {NULL, channel};
    const Expr *bias = expr_select(
        expr_equal(line, expr_integer(graph, 0)),
        expr_substitute(biases->items[0], at_channel, COUNT_OF(at_channel)),
        expr_substitute(biases->items[biases->count - 1], at_channel, COUNT_OF(at_channel)));
    emit_packed(kernel, "biases", &shape, expr_guard(bias, expr_less(channel, filter->extents[1])),
                THIMBLE_FLOAT32);
}

void emit_chain_weights(Kernel *kernel, const ChainForm *form, const ChainTiling *tile,
                        const ExprList *biases) {
    int64_t warps_n = tile->project.warps_n;
    emit_filters(kernel, form->filter, tile, biases);
    if (form->expand) {
        emit_dense(kernel, &(DenseWeights){"expand_weights", form->expand,
                                           (int64_t)tile->slices * tile->slice,
                                           tiles_in(conv_depth(form->expand), HALF_CHUNK), 2});
    }
    if (form->project) {
        emit_dense(kernel, &(DenseWeights){"project_weights", form->project,
                                           warps_n * tile->project.span, tile->slice / HALF_CHUNK,
                                           form->tail ? 2 : longest_run(tile->project.span)});
    }
    if (form->tail) {
        emit_dense(kernel, &(DenseWeights){"tail_weights", form->tail, warps_n * tile->tail_span,
                                           tiles_in(conv_depth(form->tail), HALF_CHUNK),
                                           longest_run(tile->tail_span)});
    }
}
