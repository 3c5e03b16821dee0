// Einsum, as a chain of matrix products whose loads do the transposing.
#include "builder/onnx/ops/shared.h"

#include <math.h>
#include <string.h>

// The axes that "..." stands for have the first labels, aligned to the right. The letters follow in
// the order of their codes, which is the order of an output that the equation leaves implicit.
enum {
    FIRST_LETTER = MAX_RANK,
    LABEL_COUNT = FIRST_LETTER + 'z' - 'A' + 1
};

typedef struct Labels {
    int count;
    int items[LABEL_COUNT];
} Labels;

typedef struct EinsumOperand {
    Tensor *tensor;
    Labels labels;
} EinsumOperand;

// For each label, the size of its axes and the index along them.
typedef struct Axes {
    const Expr *extents[LABEL_COUNT];
    const Expr *indices[LABEL_COUNT];
} Axes;

static bool has_label(const Labels *labels, int label) {
    for (int i = 0; i < labels->count; i++) {
        if (labels->items[i] == label) {
            return true;
        }
    }
    return false;
}

static void add_label(Labels *labels, int label) {
    if (!has_label(labels, label)) {
        labels->items[labels->count++] = label;
    }
}

static void add_labels(Labels *labels, const Labels *more) {
    for (int i = 0; i < more->count; i++) {
        add_label(labels, more->items[i]);
    }
}

// ---- The equation ----

static bool is_letter(char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

static int count_letters(const char *term, const char *end) {
    int count = 0;
    for (const char *c = term; c < end; c++) {
        count += is_letter(*c);
    }
    return count;
}

static Labels parse_term(const Call *call, const char *term, const char *end, int ellipsis_rank) {
    Labels labels = {0};
    bool had_ellipsis = false;
    for (const char *c = term; c < end; c++) {
        require_rank_fits(call, labels.count);
        if (is_letter(*c)) {
            labels.items[labels.count++] = FIRST_LETTER + *c - 'A';
        } else if (strncmp(c, "...", 3) == 0 && !had_ellipsis) {
            for (int label = FIRST_LETTER - ellipsis_rank; label < FIRST_LETTER; label++) {
                labels.items[labels.count++] = label;
            }
            had_ellipsis = true;
            c += 2;
        } else if (*c != ' ') {
            call_fail(call, "the equation has a stray '%c'", *c);
        }
    }
    require_rank_fits(call, labels.count);
    return labels;
}

static EinsumOperand *parse_inputs(const Call *call, const char *equation, const char *end) {
    EinsumOperand *operands = WORK_NEW(call->graph->work, EinsumOperand, call->input_count);
    const char *term = equation;
    for (int i = 0; i < call->input_count; i++) {
        const char *comma = memchr(term, ',', (size_t)(end - term));
        if ((comma != NULL) != (i + 1 < call->input_count)) {
            call_fail(call, "the equation does not have a term for each of its %d inputs",
                      call->input_count);
        }
        const char *term_end = comma ? comma : end;
        int rank = call->inputs[i]->shape.rank;
        Labels labels = parse_term(call, term, term_end, rank - count_letters(term, term_end));
        if (labels.count != rank) {
            call_fail(call, "term %d of the equation has %d axes, but its input has %d", i,
                      labels.count, rank);
        }
        operands[i] = (EinsumOperand){call->inputs[i], labels};
        term = term_end + 1;
    }
    return operands;
}

static Labels parse_output(const Call *call, const EinsumOperand *operands, const char *arrow) {
    int uses[LABEL_COUNT] = {0};
    for (int i = 0; i < call->input_count; i++) {
        for (int axis = 0; axis < operands[i].labels.count; axis++) {
            uses[operands[i].labels.items[axis]]++;
        }
    }
    Labels output = {0};
    for (int label = 0; label < FIRST_LETTER; label++) {
        if (uses[label] > 0) {
            add_label(&output, label);
        }
    }
    if (!arrow) {
        for (int label = FIRST_LETTER; label < LABEL_COUNT; label++) {
            if (uses[label] == 1) {
                add_label(&output, label);
            }
        }
        return output;
    }
    output = parse_term(call, arrow + 2, arrow + strlen(arrow), output.count);
    for (int axis = 0; axis < output.count; axis++) {
        if (uses[output.items[axis]] == 0) {
            call_fail(call, "the equation's output repeats a letter, or has one that no input has");
        }
        uses[output.items[axis]] = 0;
    }
    return output;
}

// ---- Contraction ----

static void add_extents(Axes *axes, const EinsumOperand *operand) {
    for (int axis = 0; axis < operand->labels.count; axis++) {
        const Expr **extent = &axes->extents[operand->labels.items[axis]];
        const Expr *dim = operand->tensor->shape.dims[axis];
        *extent =
            *extent ? broadcast_shapes(dim->graph, &SHAPE(*extent), &SHAPE(dim)).dims[0] : dim;
    }
}

static const Expr *load_operand(const EinsumOperand *operand, const Axes *axes) {
    Point source = {0};
    for (int axis = 0; axis < operand->labels.count; axis++) {
        int label = operand->labels.items[axis];
        source.at[axis] = broadcast_index(operand->tensor->shape.dims[axis], axes->extents[label],
                                          axes->indices[label]);
    }
    return expr_load(operand->tensor, source.at);
}

static Shape shape_of(const Call *call, const Labels *labels, const Axes *axes) {
    require_rank_fits(call, labels->count);
    Shape shape = {labels->count};
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.dims[axis] = axes->extents[labels->items[axis]];
    }
    return shape;
}

// Makes several labels one axis of a product, and returns its extent.
static const Expr *merge_into_axis(const Call *call, const Labels *labels, int axis, Axes *axes) {
    Shape shape = shape_of(call, labels, axes);
    const Expr *extent = shape_element_count(call->graph, &shape);
    Point point = {0};
    unflatten_index(expr_index(axis, extent), shape.dims, shape.rank, point.at);
    for (int i = 0; i < labels->count; i++) {
        axes->indices[labels->items[i]] = point.at[i];
    }
    return extent;
}

// Multiplies two operands, and sums over the labels that are not `kept`.
static EinsumOperand contract(const Call *call, const EinsumOperand *a, const EinsumOperand *b,
                              const Labels *kept) {
    Axes axes = {0};
    add_extents(&axes, a);
    add_extents(&axes, b);
    Labels all = {0};
    add_labels(&all, &a->labels);
    add_labels(&all, &b->labels);
    Labels batch = {0};
    Labels rows = {0};
    Labels columns = {0};
    Labels summed = {0};
    for (int i = 0; i < all.count; i++) {
        int label = all.items[i];
        if (!has_label(kept, label)) {
            add_label(&summed, label);
        } else if (!has_label(&a->labels, label)) {
            add_label(&columns, label);
        } else {
            add_label(has_label(&b->labels, label) ? &batch : &rows, label);
        }
    }

    require_rank_fits(call, batch.count + 2);
    Shape shape = shape_of(call, &batch, &axes);
    for (int axis = 0; axis < batch.count; axis++) {
        axes.indices[batch.items[axis]] = expr_index(axis, shape.dims[axis]);
    }
    shape.dims[shape.rank++] = merge_into_axis(call, &rows, batch.count, &axes);
    shape.dims[shape.rank++] = merge_into_axis(call, &columns, batch.count + 1, &axes);
    const Expr *depth = merge_into_axis(call, &summed, batch.count + 2, &axes);
    const Expr *left = load_operand(a, &axes);
    const Expr *right = load_operand(b, &axes);
    thimble_type type = a->tensor->type;
    Tensor *product = summed.count
                          ? graph_matmul(call->graph, type, &shape, depth, left, right)
                          : graph_map(call->graph, type, &shape, expr_multiply(left, right));

    EinsumOperand result = {.labels = batch};
    add_labels(&result.labels, &rows);
    add_labels(&result.labels, &columns);
    Shape unmerged = shape_of(call, &result.labels, &axes);
    result.tensor = view_reshape(product, &unmerged);
    return result;
}

// Transposes, takes diagonals and sums, as the output's labels ask.
static Tensor *arrange(const Call *call, const EinsumOperand *operand, const Labels *output) {
    Axes axes = {0};
    add_extents(&axes, operand);
    Shape shape = shape_of(call, output, &axes);
    Domain domain = domain_over(call->graph, &shape, 0);
    for (int axis = 0; axis < output->count; axis++) {
        axes.indices[output->items[axis]] = expr_index(axis, shape.dims[axis]);
    }
    for (int axis = 0; axis < operand->labels.count; axis++) {
        int label = operand->labels.items[axis];
        if (!axes.indices[label]) {
            axes.indices[label] = domain_add_axis(&domain, axes.extents[label]);
        }
    }
    const Expr *sum = domain_reduce(&domain, OP_REDUCE_SUM, load_operand(operand, &axes));
    return domain_compute(&domain, operand->tensor->type, sum);
}

// ---- The order of the products ----

typedef struct Pair {
    int first;
    int second;
    Labels kept; // by the output or by another operand
    double size; // of their product
    double work;
} Pair;

static Pair weigh_pair(const EinsumOperand *operands, int count, int first, int second,
                       const Labels *output) {
    Pair pair = {first, second, *output, 1, 1};
    double extents[LABEL_COUNT] = {0};
    for (int i = 0; i < count; i++) {
        const Labels *labels = &operands[i].labels;
        if (i != first && i != second) {
            add_labels(&pair.kept, labels);
            continue;
        }
        for (int axis = 0; axis < labels->count; axis++) {
            double extent = (double)expr_typical(operands[i].tensor->shape.dims[axis]);
            extents[labels->items[axis]] = fmax(extents[labels->items[axis]], fmax(extent, 1));
        }
    }
    for (int label = 0; label < LABEL_COUNT; label++) {
        pair.work *= fmax(extents[label], 1);
        pair.size *= has_label(&pair.kept, label) ? fmax(extents[label], 1) : 1;
    }
    return pair;
}

// Greedily, the one with the smallest result.
static Pair choose_pair(const EinsumOperand *operands, int count, const Labels *output) {
    enum {
        MOST_COMPARED = 16
    };
    Pair best = weigh_pair(operands, count, 0, 1, output);
    for (int second = 2; second < count && second < MOST_COMPARED; second++) {
        for (int first = 0; first < second; first++) {
            Pair pair = weigh_pair(operands, count, first, second, output);
            if (pair.size < best.size || (pair.size == best.size && pair.work < best.work)) {
                best = pair;
            }
        }
    }
    return best;
}

void lower_einsum(Call *call) {
    const char *equation = required_attribute(call, "equation", ATTRIBUTE_STRING)->string;
    const char *arrow = strstr(equation, "->");
    EinsumOperand *operands =
        parse_inputs(call, equation, arrow ? arrow : equation + strlen(equation));
    Labels output = parse_output(call, operands, arrow);

    for (int count = call->input_count; count > 1; count--) {
        Pair pair = choose_pair(operands, count, &output);
        operands[pair.first] =
            contract(call, &operands[pair.first], &operands[pair.second], &pair.kept);
        operands[pair.second] = operands[count - 1];
    }
    set_output(call, 0, arrange(call, &operands[0], &output));
}
