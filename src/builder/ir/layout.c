#include "builder/ir/layout.h"

#include "base/element.h"
#include "builder/ir/interpreter.h"
#include "builder/ir/views.h"

#include <math.h>

// In the order of memory.
static void stored_extents(const Tensor *tensor, const Expr **extents) {
    int rank = tensor->shape.rank;
    for (int i = 0; i < rank; i++) {
        int axis = tensor->order[i];
        bool is_ring = tensor->ring && axis == tensor->ring->axis;
        extents[i] = is_ring ? tensor->ring->height : tensor->shape.dims[axis];
        extents[i] = tensor->band ? tensor->band->windows[axis].extent : extents[i];
    }
    if (rank > 0 && tensor->row_alignment > 1) {
        const Expr *alignment = expr_integer(tensor->graph, tensor->row_alignment);
        extents[rank - 1] =
            expr_multiply(expr_ceil_divide(extents[rank - 1], alignment), alignment);
    }
}

void store_as_ring(Tensor *tensor, Ring ring) {
    Ring *kept = WORK_NEW(tensor->graph->work, Ring, 1);
    *kept = ring;
    tensor->ring = kept;
}

void store_as_slice(Tensor *tensor, Slice slice) {
    Slice *kept = WORK_NEW(tensor->graph->work, Slice, 1);
    *kept = slice;
    tensor->slice = kept;
}

Tensor *tensor_storage(Tensor *tensor) {
    return tensor->slice ? tensor_storage(tensor->slice->whole) : tensor;
}

static const Expr *offset_in_whole(const Tensor *part, const Expr *const *indices) {
    const Slice *slice = part->slice;
    const Expr *moved[MAX_RANK] = {0};
    for (int axis = 0; axis < slice->whole->shape.rank; axis++) {
        if (slice->indices) {
            moved[axis] = expr_substitute(slice->indices[axis], indices, part->shape.rank);
        } else {
            moved[axis] =
                axis == slice->axis ? expr_add(indices[axis], slice->begin) : indices[axis];
        }
    }
    const Expr *offset = tensor_offset(slice->whole, moved);
    return slice->indices ? expr_recombine(offset) : offset;
}

static const Expr *place_in_ring(const Tensor *tensor, const Expr *index) {
    return tensor->ring->origin ? expr_subtract(index, tensor->ring->origin)
                                : expr_modulo(index, tensor->ring->height);
}

const Expr *tensor_offset(const Tensor *tensor, const Expr *const *indices) {
    if (tensor->slice && (tensor->slice->begin || tensor->slice->indices)) {
        return offset_in_whole(tensor, indices);
    }
    const Expr *extents[MAX_RANK];
    const Expr *ordered[MAX_RANK];
    stored_extents(tensor, extents);
    for (int i = 0; i < tensor->shape.rank; i++) {
        int axis = tensor->order[i];
        bool is_ring = tensor->ring && axis == tensor->ring->axis;
        ordered[i] = is_ring ? place_in_ring(tensor, indices[axis]) : indices[axis];
        if (tensor->band) {
            ordered[i] = expr_subtract(ordered[i], tensor->band->windows[axis].begin);
        }
    }
    return flatten_indices(tensor->graph, ordered, extents, tensor->shape.rank);
}

const Expr *tensor_stored_bytes(const Tensor *tensor) {
    const Expr *extents[MAX_RANK];
    stored_extents(tensor, extents);
    return expr_times(expr_product(tensor->graph, extents, tensor->shape.rank),
                      (int64_t)type_size(tensor->stored_type));
}

// Axis by axis, as a port is sized: multiplied out, terms that cancel would each be bounded alone.
const Expr *tensor_most_bytes(const Tensor *tensor) {
    const Expr *extents[MAX_RANK];
    stored_extents(tensor, extents);
    for (int i = 0; i < tensor->shape.rank; i++) {
        extents[i] = expr_over_all_rounds(extents[i]);
    }
    const Expr *elements = tensor->band ? tensor->band->most_elements : NULL;
    elements = elements ? elements : expr_product(tensor->graph, extents, tensor->shape.rank);
    return expr_times(elements, (int64_t)type_size(tensor->stored_type));
}

void make_channels_last(Tensor *tensor) {
    int last = tensor->shape.rank - 1;
    for (int place = 1; place <= last; place++) {
        tensor->order[place] = place < last ? place + 1 : 1;
    }
}

static const Expr *apply_layout(const Expr *part, void *user) {
    (void)user;
    if (part->op != OP_LOAD) {
        return part;
    }
    return expr_read(part->tensor, tensor_offset(part->tensor, part->arguments + 1),
                     part->arguments[0]);
}

const Expr *apply_layouts(const Expr *x) {
    return expr_rewrite(x, apply_layout, NULL);
}

// The average step over the whole axis, which also makes sense of upsampling and reflection.
static double typical_stride(const Expr *offset, const Expr *const *extents, int axis) {
    int64_t indices[MAX_INDEX_AXES] = {0};
    int64_t extent = expr_typical(extents[axis]);
    double first = (double)expr_evaluate_at(offset, NULL, indices);
    indices[axis] = extent > 2 ? extent - 1 : 1;
    return fabs((double)expr_evaluate_at(offset, NULL, indices) - first) / (double)indices[axis];
}

static bool moves_by_data(const Expr *offset, int axis) {
    const Expr *moved = NULL;
    const Expr *rest = NULL;
    expr_split_terms(offset, 1U << axis, &moved, &rest);
    return moved->contents & HAS_LOAD;
}

// Data may send the next step along an axis anywhere, so a contiguous axis belongs inside it.
static void order_gather(const Expr *offset, const double *strides, int axis_count, int *order) {
    int place = axis_count - 1;
    while (place > 0 && strides[order[place]] == 0 && moves_by_data(offset, order[place])) {
        place--;
    }
    for (; place + 1 < axis_count && strides[order[place]] == 1; place++) {
        int axis = order[place];
        order[place] = order[place + 1];
        order[place + 1] = axis;
    }
}

void order_by_strides(const Expr *offset, const Expr *const *extents, int axis_count, int *order) {
    double strides[MAX_INDEX_AXES];
    for (int axis = 0; axis < axis_count; axis++) {
        order[axis] = axis;
        strides[axis] = offset->axes >> axis & 1 ? typical_stride(offset, extents, axis) : 0;
    }
    for (int place = 0; place < axis_count; place++) {
        for (int later = place + 1; later < axis_count && strides[order[place]] > 0; later++) {
            if (strides[order[later]] > strides[order[place]]) {
                int axis = order[place];
                order[place] = order[later];
                order[later] = axis;
            }
        }
    }
    if (offset->contents & HAS_LOAD && axis_count > 1) {
        order_gather(offset, strides, axis_count, order);
    }
}

// ---- Weights ----

Tensor *pack_constant(Graph *graph, const Shape *shape, const Expr *value,
                      thimble_type stored_type) {
    int key[2 + MAX_RANK] = {value->id, stored_type};
    for (int axis = 0; axis < shape->rank; axis++) {
        key[2 + axis] = shape->dims[axis]->id;
    }
    size_t key_size = sizeof(int) * (size_t)(2 + shape->rank);
    Tensor *packed = table_find(&graph->packed_constants, key, key_size);
    if (!packed) {
        packed = graph_tensor(graph, stored_type, shape);
        packed->is_constant = true;
        graph_map_node(packed, expr_cast(value, stored_type));
        table_put(&graph->packed_constants, key, key_size, packed);
    }
    return packed;
}

bool value_is_constant(const Expr *value) {
    ExprList loads = {0};
    expr_collect_loads(value, &loads);
    for (int i = 0; i < loads.count; i++) {
        if (!loads.items[i]->tensor->is_constant) {
            return false;
        }
    }
    return !(value->contents & (HAS_SYMBOL | HAS_ACCUMULATOR));
}

static bool fits_float16(double magnitude) {
    // Below this, most values would be subnormal and lose their digits.
    const double least = 0x1p-12;
    return magnitude == 0 || (magnitude >= least && magnitude <= FLOAT16_MAX);
}

thimble_type weight_storage_type(const Expr *value) {
    if (value->graph->precision != THIMBLE_PRECISION_FP16) {
        return THIMBLE_FLOAT32;
    }
    ExprList parts = {0};
    expr_collect(value, &parts);
    double magnitude = 0;
    for (int i = 0; i < parts.count; i++) {
        const Expr *part = parts.items[i];
        if (part->tensor && part->type != VALUE_INTEGER) {
            if (part->tensor->keeps_fp32) {
                return THIMBLE_FLOAT32;
            }
            magnitude = fmax(magnitude, constant_magnitude(part->tensor));
        } else if (part == value && expr_is_constant(part)) {
            magnitude = fabs(part->value.real);
        }
    }
    // The lowest float, which masks hold, is infinite in bfloat16.
    thimble_type type = value->graph->weight_type;
    bool fits = type == THIMBLE_BFLOAT16 ? magnitude < 0x1p127 : fits_float16(magnitude);
    return fits ? type : THIMBLE_FLOAT32;
}
