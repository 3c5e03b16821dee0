// What kernels/gemv.cu computes before and after its sums. Each formula's loads are made apart from
// its arithmetic, so that all wait for memory together, and those of constants before the others.
#include "builder/ir/layout.h"
#include "builder/ir/node.h"
#include "builder/ir/views.h"
#include "builder/targets/cuda/products/gemv.h"

enum {
    MOST_TOTALS = 3,
    MOST_INPUT_LOADS = 4,
    // The numbers of placeholders. Those of the matrices' sums come first.
    FIRST_TOTAL = 2,
    FIRST_LOAD = FIRST_TOTAL + MOST_TOTALS
};

typedef struct Parted {
    ExprList loads;
    ExprList terms; // of each total
} Parted;

static int place_in(ExprList *list, const Expr *x) {
    for (int i = 0; i < list->count; i++) {
        if (list->items[i] == x) {
            return i;
        }
    }
    LIST_PUSH(x->graph->work, *list, x);
    return list->count - 1;
}

static const Expr *set_apart(const Expr *part, void *user) {
    Parted *parted = user;
    if (part->op == OP_REDUCE_SUM && part->type == VALUE_FLOAT) {
        return expr_placeholder(part->graph, VALUE_FLOAT,
                                FIRST_TOTAL + place_in(&parted->terms, part->arguments[0]));
    }
    if (part->op == OP_LOAD && part->type == VALUE_FLOAT && !(part->contents & HAS_ACCUMULATOR)) {
        return expr_placeholder(part->graph, VALUE_FLOAT,
                                FIRST_LOAD + place_in(&parted->loads, part));
    }
    return part;
}

static const Expr *variance_as_sums(const Expr *part, void *count) {
    if (part->op != OP_REDUCE_VARIANCE) {
        return part;
    }
    const Expr *x = part->arguments[0];
    const Expr *terms = expr_convert(count, part->type);
    const Expr *distance = expr_subtract(x, expr_divide(expr_reduce(OP_REDUCE_SUM, x), terms));
    return expr_divide(expr_reduce(OP_REDUCE_SUM, expr_multiply(distance, distance)), terms);
}

const Expr *gemv_input(const Projection *projection) {
    const Node *matmul = projection->matmuls[projection->count - 1];
    if (!projection->norm) {
        return matmul->left;
    }
    const Expr *input = expr_rewrite(inline_load(matmul->left), variance_as_sums,
                                     (void *)matmul->extents[matmul->axis_count - 1]);
    Parted parted = {0};
    const Expr *element = expr_rewrite(input, set_apart, &parted);
    bool is_plain = parted.terms.count > 0 && parted.terms.count <= MOST_TOTALS &&
                    parted.loads.count > 0 && parted.loads.count <= MOST_INPUT_LOADS;
    LIST_PUSH(input->graph->work, parted.terms, element);
    for (int i = 0; i < parted.terms.count; i++) {
        const Expr *term = parted.terms.items[i];
        is_plain &= term->axes == 0 && !(term->contents & (HAS_LOAD | HAS_REDUCTION));
    }
    return is_plain ? input : NULL;
}

NormCounts count_norm_parts(const Expr *input) {
    Parted parted = {0};
    expr_rewrite(input, set_apart, &parted);
    return (NormCounts){parted.terms.count, parted.terms.count > 0 ? parted.loads.count : 0};
}

// ---- Code ----

// What the functions of a row and a piece, or of a row and a column, step along.
typedef struct Walk {
    const Gemm *gemm;
    int axis;
    const Expr *step; // the index of the piece or the column
    int lanes;
    const char *name;
} Walk;

static void lane_indices(const Walk *walk, int lane, const Expr **indices) {
    const AxisGroup *rows = &walk->gemm->rows;
    start_indices(&walk->gemm->product, indices);
    move_indices(rows, expr_index(AXIS_ROW, group_size(rows)), NULL, indices);
    indices[walk->axis] = expr_plus(expr_times(walk->step, walk->lanes), lane);
}

static Scope *open_walk(Kernel *kernel, const Walk *walk, const char *function, bool has_row,
                        const char *more) {
    Scope *body =
        open_function(kernel, work_format(kernel->code.work, "void %s(%sint %s, %s)", function,
                                          has_row ? "int row, " : "", walk->name, more));
    bind_axis(body, AXIS_ROW, "row");
    bind_axis(body, AXIS_TERM, walk->name);
    return body;
}

static bool is_early(const Walk *walk, const Expr *load) {
    return value_is_constant(load) && !(load->axes & ~(1U << walk->axis));
}

typedef enum Loads {
    LOADS_EARLY,
    LOADS_LATE,
    LOADS_ALL
} Loads;

static void emit_loads(Kernel *kernel, const Walk *walk, const char *function,
                       const ExprList *loads, Loads which) {
    const Node *product = &walk->gemm->product;
    Work *work = kernel->code.work;
    ExprList values = {0};
    LIST(int) places = {0};
    for (int i = 0; i < loads->count * walk->lanes; i++) {
        const Expr *load = loads->items[i / walk->lanes];
        if (which == LOADS_ALL || is_early(walk, load) == (which == LOADS_EARLY)) {
            const Expr *indices[MAX_AXES];
            lane_indices(walk, i % walk->lanes, indices);
            const Expr *exists = expr_less(indices[walk->axis], product->extents[walk->axis]);
            LIST_PUSH(work, values, expr_guard(value_at(product, load, indices), exists));
            LIST_PUSH(work, places, i);
        }
    }
    Scope *body = open_walk(kernel, walk, function, which != LOADS_EARLY, "float *loads");
    const char *const *names = emit_values(body, &values);
    for (int i = 0; i < values.count; i++) {
        emit_line(body, "loads[%d] = %s;", places.items[i], names[i]);
    }
    close_scope(body);
}

static void bind_array(Scope *body, Graph *graph, const char *array, int first, int count,
                       int step) {
    for (int i = 0; i < count; i++) {
        bind_value(body, expr_placeholder(graph, VALUE_FLOAT, first + i),
                   work_format(graph->work, "%s[%d]", array, i * step));
    }
}

void emit_gemv_input(Kernel *kernel, const Gemm *gemm, const Expr *input, int piece,
                     int64_t pieces) {
    Graph *graph = input->graph;
    int depth_axis = gemm->product.axis_count - 1;
    int64_t whole_pieces = gemm->product.extents[depth_axis]->max / piece;
    bool normalizes = input->contents & HAS_REDUCTION;
    const Expr *count = expr_integer(graph, normalizes ? whole_pieces : pieces);
    const Walk walk = {gemm, depth_axis, expr_index(AXIS_TERM, count), piece, "piece"};
    Parted parted = {0};
    const Expr *element = normalizes ? expr_rewrite(input, set_apart, &parted) : NULL;
    kernel_define(kernel, "PIECE", piece);
    kernel_define(kernel, "PIECES", (int)count->max);
    kernel_define(kernel, "TOTALS", parted.terms.count);
    kernel_define(kernel, "INPUT_LOADS", normalizes ? parted.loads.count : 1);
    if (!normalizes) {
        emit_loads(kernel, &walk, "read_input", &(ExprList){&input, 1}, LOADS_ALL);
        return;
    }
    emit_loads(kernel, &walk, "read_input_constants", &parted.loads, LOADS_EARLY);
    emit_loads(kernel, &walk, "read_input", &parted.loads, LOADS_LATE);

    Scope *body =
        open_function(kernel, "float term(int total, const float *loads, const float *totals)");
    bind_array(body, graph, "loads", FIRST_LOAD, parted.loads.count, piece);
    bind_array(body, graph, "totals", FIRST_TOTAL, parted.terms.count, 1);
    for (int i = 0; i < parted.terms.count; i++) {
        Scope *branch = open_block(body, work_format(graph->work, "if (total == %d)", i));
        emit_line(branch, "return %s;", emit_value(branch, parted.terms.items[i]));
        close_scope(branch);
    }
    emit_line(body, "return %s;", emit_value(body, element));
    close_scope(body);
}

// The first matrix's sum is placeholder 0, and the second's is 1.
static const Expr *whole_epilogue(const Projection *projection) {
    const Node *first = projection->matmuls[0];
    if (projection->count == 1) {
        return first->values[0];
    }
    Graph *graph = first->left->graph;
    const Expr *second =
        expr_replace(projection->matmuls[1]->values[0], expr_accumulator(graph, VALUE_FLOAT),
                     expr_placeholder(graph, VALUE_FLOAT, 1));
    return expr_replace(second, load_in_place(first->outputs[0]), first->values[0]);
}

void emit_gemv_epilogue(Kernel *kernel, const Gemm *gemm, const Projection *projection) {
    const Node *product = &gemm->product;
    Graph *graph = product->left->graph;
    const Walk walk = {gemm, gemm->column_axis,
                       expr_index(AXIS_TERM, product->extents[gemm->column_axis]), 1, "column"};
    Parted parted = {0};
    const Expr *value = expr_rewrite(whole_epilogue(projection), set_apart, &parted);
    kernel_define(kernel, "EPILOGUE_LOADS", parted.loads.count);
    emit_loads(kernel, &walk, "read_epilogue_constants", &parted.loads, LOADS_EARLY);
    emit_loads(kernel, &walk, "read_epilogue", &parted.loads, LOADS_LATE);

    Scope *body = open_walk(kernel, &walk, "store", true, "const float *sums, const float *loads");
    bind_array(body, graph, "sums", 0, projection->count, 1);
    bind_array(body, graph, "loads", FIRST_LOAD, parted.loads.count, 1);
    const Expr *indices[MAX_AXES];
    lane_indices(&walk, 0, indices);
    Store store = store_at(product, 0, value, indices);
    emit_stores(body, &(StoreList){&store, 1});
    close_scope(body);
}
