// Generates what kernels/scan.cu needs, for running totals and for compaction.
#include "builder/targets/cuda/algorithms/algorithms.h"

enum {
    ITEMS = 8, // as in the kernel
    SMALL_BLOCK = 64,
    LARGE_BLOCK = 256,
    BLOCKS_PER_MULTIPROCESSOR = 4,
    SHORT_LINE = 32
};

typedef struct ScanLowering {
    const Lowering *lowering;
    const Node *node;
    const Expr *lines;
    const Expr *length;
    const Expr *inner; // from one term of a line to the next
    Operation op;
    thimble_type type; // of a total
    int threads;
    const Expr *parts;
    Tensor *part_totals;
} ScanLowering;

static bool compacts(const ScanLowering *scan) {
    return scan->node->opaque->algorithm->kind == ALGORITHM_COMPACT;
}

// Gives the method's body the offset of a term.
static const char *emit_offset(Scope *body, const ScanLowering *scan) {
    bind_axis(body, AXIS_ROW, "line");
    bind_axis(body, AXIS_TERM, "place");
    const Expr *line = expr_index(AXIS_ROW, scan->lines);
    const Expr *plane = expr_multiply(expr_floor_divide(line, scan->inner), scan->length);
    const Expr *row = expr_add(plane, expr_index(AXIS_TERM, scan->length));
    return emit_value(body,
                      expr_add(expr_multiply(row, scan->inner), expr_modulo(line, scan->inner)));
}

static void emit_results(Kernel *kernel, const ScanLowering *scan) {
    const char *result = kernel_tensor(kernel, scan->node->outputs[0]);
    Scope *body = open_function(kernel, "void store(int line, int place, Total term, Total total)");
    if (compacts(scan)) {
        emit_line(body, "if (term) { %s[total - 1] = place; }", result);
    } else {
        emit_line(body, "%s[%s] = total;", result, emit_offset(body, scan));
    }
    close_scope(body);
    body = open_function(kernel, "void finish(Total total)");
    if (compacts(scan)) {
        emit_line(body, "*%s = total;", kernel_tensor(kernel, scan->node->outputs[1]));
    }
    close_scope(body);
}

static Kernel begin_pass(const ScanLowering *scan, const char *pass) {
    Kernel kernel = kernel_begin(scan->lowering, scan->node);
    kernel_define_as(&kernel, "ScanPass", "pass", pass);
    kernel_define_type(&kernel, "Total", element_type_name(scan->type));
    kernel_define_type(&kernel, "Operation", scan->op == OP_ADD ? "Sum" : "Product");
    kernel_define_size(&kernel, "lines", scan->lines);
    kernel_define_size(&kernel, "length", scan->length);
    Scope *body = open_function(&kernel, "Total neutral()");
    emit_line(body, "return %d;", scan->op == OP_MULTIPLY);
    close_scope(body);

    const char *terms = kernel_tensor(&kernel, plain_operand(scan->node->opaque->inputs.items[0]));
    body = open_function(&kernel, "Total load(int line, int place)");
    emit_line(body, "return read_element(%s, %s, true);", terms, emit_offset(body, scan));
    close_scope(body);
    return kernel;
}

static void launch_pass(Kernel *kernel, const ScanLowering *scan, const char *what,
                        const Expr *blocks) {
    const char *name = scan->node->opaque->name;
    const KernelLaunch launch = {.family = "scan",
                                 .description = work_format(kernel->code.work, "%s%s", name, what),
                                 .blocks = blocks,
                                 .threads = scan->threads,
                                 .shared_bytes = scan->threads / 32 * (int)sizeof(int64_t)};
    kernel_launch(kernel, &launch);
}

static void lower_part_totals(const ScanLowering *scan, const Expr *blocks) {
    Kernel kernel = begin_pass(scan, "PART_TOTALS");
    kernel_define_size(&kernel, "parts", scan->parts);
    Scope *body = open_function(&kernel, "void store_part(int part, Total total)");
    emit_line(body, "%s[part] = total;", kernel_written_tensor(&kernel, scan->part_totals));
    close_scope(body);
    const Expr *is_cut = expr_less(expr_integer(blocks->graph, 1), scan->parts);
    launch_pass(&kernel, scan, ", totals of parts", expr_multiply(is_cut, blocks));
}

static void lower_in_parts(ScanLowering *scan) {
    Graph *graph = scan->lowering->graph;
    const Expr *one = expr_integer(graph, 1);
    const Expr *length = expr_over_all_rounds(scan->length);
    scan->threads = length->max <= (int64_t)SMALL_BLOCK * ITEMS ? SMALL_BLOCK : LARGE_BLOCK;
    // A few tiles take one block no longer than a second launch would.
    const Expr *tiles =
        expr_ceil_divide(length, expr_integer(graph, (int64_t)scan->threads * ITEMS));
    const Expr *busy = expr_integer(graph, (int64_t)BLOCKS_PER_MULTIPROCESSOR *
                                               scan->lowering->device->multiprocessors);
    const Expr *wanted = expr_floor_divide(busy, expr_over_all_rounds(scan->lines));
    scan->parts = expr_select(expr_less(tiles, expr_integer(graph, 3)), one,
                              expr_max(expr_min(tiles, wanted), one));
    const Expr *blocks = expr_multiply(scan->lines, scan->parts);
    if (scan->parts != one) {
        scan->part_totals = scratch_vector(scan->type, busy);
        lower_part_totals(scan, blocks);
    }
    Kernel kernel = begin_pass(scan, "WITHIN_PARTS");
    kernel_define_size(&kernel, "parts", scan->parts);
    Scope *body = open_function(&kernel, "Total load_part(int part)");
    if (scan->part_totals) {
        emit_line(body, "return %s[part];", kernel_tensor(&kernel, scan->part_totals));
    } else {
        emit_line(body, "return neutral();");
    }
    close_scope(body);
    emit_results(&kernel, scan);
    launch_pass(&kernel, scan, "", blocks);
}

void cuda_lower_scan(const Lowering *lowering, const Node *node) {
    const Expr *const *arguments = node->opaque->arguments.items;
    ScanLowering scan = {lowering,
                         node,
                         .lines = expr_multiply(arguments[SCAN_OUTER], arguments[SCAN_INNER]),
                         .length = arguments[SCAN_LENGTH],
                         .inner = arguments[SCAN_INNER],
                         .op = (Operation)arguments[SCAN_OPERATION]->value.integer,
                         .type = node->outputs[0]->type,
                         .threads = SMALL_BLOCK};
    bool has_many_neighbours =
        plan_estimate(lowering->plan, scan.inner) >= ITEMS &&
        plan_estimate(lowering->plan, scan.lines) >= 16LL * lowering->device->multiprocessors;
    if (scan.length->max > SHORT_LINE && !has_many_neighbours) {
        lower_in_parts(&scan);
        return;
    }
    Kernel kernel = begin_pass(&scan, "THREAD_TO_A_LINE");
    emit_results(&kernel, &scan);
    launch_pass(&kernel, &scan, ", a thread to a line",
                expr_ceil_divide(scan.lines, expr_integer(lowering->graph, scan.threads)));
}

void cuda_lower_compact(const Lowering *lowering, const Node *node) {
    const Expr *one = expr_integer(lowering->graph, 1);
    lower_in_parts(&(ScanLowering){lowering, node, one,
                                   node->opaque->arguments.items[COMPACT_LENGTH], one, OP_ADD,
                                   THIMBLE_INT32});
}
