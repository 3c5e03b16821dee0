// Pack and Unpack. A row's codes form groups, each group is one number in their radix, and those
// numbers lie end to end in words, lowest bit first.
#include "builder/ir/computed_sizes.h"
#include "builder/onnx/formula.h"

typedef struct CodeLayout {
    int axis;
    int64_t radix;
    int group_size;
    int width; // of a group, in bits
    int word_bits;
    int64_t powers[64]; // of the radix, up to the group's size
} CodeLayout;

static CodeLayout read_layout(const Call *call, thimble_type word_type) {
    if (word_type != THIMBLE_UINT8 && word_type != THIMBLE_UINT32) {
        call_fail(call, "its words must be uint8 or uint32");
    }
    int64_t bits = integer_attribute(call, "bits", 0);
    int64_t radix = integer_attribute(call, "radix", 0);
    int64_t size = integer_attribute(call, "group_size", 0);
    if (bits >= 1 && bits <= 8 && !radix && !size) {
        radix = INT64_C(1) << bits;
        size = 1;
    } else if (bits || radix < 2 || radix > 256 || size < 1) {
        call_fail(call,
                  "it needs bits from 1 to 8, or else a radix from 2 to 256 and a group_size");
    }
    CodeLayout layout = {axis_attribute(call, -1, call->inputs[0]->shape.rank), radix,
                         .word_bits = word_type == THIMBLE_UINT8 ? 8 : 32, .powers = {1}};
    for (; layout.group_size < size; layout.group_size++) {
        int64_t *power = &layout.powers[layout.group_size];
        if (__builtin_mul_overflow(*power, radix, power + 1)) {
            call_fail(call, "a group does not fit in 63 bits");
        }
    }
    layout.width = 64 - __builtin_clzll((uint64_t)layout.powers[size] - 1);
    return layout;
}

static const Expr *group_count(const CodeLayout *layout, const Expr *codes) {
    return expr_ceil_divide(codes, number_like(codes, layout->group_size));
}

static const Expr *word_count(const CodeLayout *layout, const Expr *codes) {
    return expr_ceil_divide(expr_times(group_count(layout, codes), layout->width),
                            number_like(codes, layout->word_bits));
}

// 0 past the end of the axis.
static const Expr *element_at(Tensor *x, Point point, int axis, const Expr *position) {
    point.at[axis] = position;
    return expr_load_if(x, point.at, expr_less(position, x->shape.dims[axis]));
}

// The same stream of bits, cut into `count` fields of another width.
static Tensor *recut(Tensor *x, int axis, int old_width, int width, const Expr *count,
                     thimble_type type) {
    Shape shape = x->shape;
    shape.dims[axis] = count;
    const Point point = point_in(&shape);
    const Expr *start = expr_times(point.at[axis], width);
    const Expr *first = quotient_by(start, old_width);
    const Expr *skipped = remainder_by(start, old_width);
    const Expr *field = expr_binary(OP_SHIFT_RIGHT, element_at(x, point, axis, first), skipped);
    for (int next = 1; next * old_width < width + old_width - 1; next++) {
        const Expr *place = expr_subtract(number_like(start, next * old_width), skipped);
        const Expr *part = element_at(x, point, axis, expr_plus(first, next));
        field = expr_binary(OP_OR, field, expr_binary(OP_SHIFT_LEFT, part, place));
    }
    const Expr *mask = expr_integer(x->graph, INT64_MAX >> (63 - width));
    return graph_map(x->graph, type, &shape, expr_binary(OP_AND, field, mask));
}

static void lower_pack(Call *call) {
    Tensor *x = ranked_input(call, 0, 1, MAX_RANK);
    if (x->type != THIMBLE_UINT8) {
        call_fail(call, "its codes must be uint8");
    }
    thimble_type type = type_attribute(call, "output_type", THIMBLE_UINT8);
    const CodeLayout layout = read_layout(call, type);
    int axis = layout.axis;
    Shape shape = x->shape;
    shape.dims[axis] = group_count(&layout, x->shape.dims[axis]);
    const Point point = point_in(&shape);
    const Expr *group = expr_integer(call->graph, 0);
    for (int i = 0; i < layout.group_size; i++) {
        const Expr *position = expr_plus(expr_times(point.at[axis], layout.group_size), i);
        group = expr_add(group, expr_times(element_at(x, point, axis, position), layout.powers[i]));
    }
    Tensor *groups = graph_map(call->graph, THIMBLE_INT64, &shape, group);
    const Expr *words = word_count(&layout, x->shape.dims[axis]);
    set_output(call, 0, recut(groups, axis, layout.width, layout.word_bits, words, type));
}

static void lower_unpack(Call *call) {
    Graph *graph = call->graph;
    Tensor *x = ranked_input(call, 0, 1, MAX_RANK);
    const CodeLayout layout = read_layout(call, x->type);
    int axis = layout.axis;
    const Expr *words = x->shape.dims[axis];
    const Expr *most = expr_times(quotient_by(expr_times(words, layout.word_bits), layout.width),
                                  layout.group_size);
    Shape shape = x->shape;
    shape.dims[axis] = checked_dim(call, graph_read_size(known_value(call, 1), most));
    graph_require_equal(graph, words, word_count(&layout, shape.dims[axis]),
                        "the number of words and that which the count needs");
    Tensor *groups = recut(x, axis, layout.word_bits, layout.width,
                           group_count(&layout, shape.dims[axis]), THIMBLE_INT64);
    Point point = point_in(&shape);
    const Expr *digit = remainder_by(point.at[axis], layout.group_size);
    point.at[axis] = quotient_by(point.at[axis], layout.group_size);
    const Expr *power = expr_integer(graph, 1);
    for (int i = 1; i < layout.group_size; i++) {
        power = expr_select(expr_equal(digit, number_like(digit, i)),
                            expr_integer(graph, layout.powers[i]), power);
    }
    const Expr *code =
        remainder_by(expr_floor_divide(expr_load(groups, point.at), power), layout.radix);
    set_output(call, 0, graph_map(graph, THIMBLE_UINT8, &shape, code));
}

static const Operator ROWS[] = {
    {"Pack", 29, lower_pack, "integer", "axis bits group_size output_type radix"},
    {"Unpack", 29, lower_unpack, "integer integer", "axis bits group_size radix"},
};

const OperatorFamily PACKED_CODE_OPERATORS = {"Packed codes", ROWS, COUNT_OF(ROWS)};
