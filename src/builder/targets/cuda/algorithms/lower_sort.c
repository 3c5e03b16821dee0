// Chooses and generates the launches of kernels/sort.cu. Where the shapes decide between launches,
// those that are not needed get no blocks.
#include "builder/targets/cuda/algorithms/lower_sort.h"

#include "base/element.h"

enum {
    SHORT_ROW = 48,
    SMALL_BLOCK = 128,
    LARGE_BLOCK = 512,
    BUFFER_BYTES = 16384, // a block sorts between two of these
    UNCUT_ROW = 12288,    // up to which one block is quicker than a merge
    LEAST_SPAN = 4096,
    LONG_SPAN = 16384
};

// All its sizes are bounds that the host knows.
typedef struct Sorter {
    const Sort *sort;
    const Expr *rows;
    const Expr *length;
    const Expr *wanted;
    int item_bytes;
    int threads;
    int capacity;
    int ways;
    bool selects;
    const Expr *span;
    const Expr *row_room;
    Tensor *from;
    Tensor *to;
} Sorter;

static const Expr *number(const Sorter *sorter, int64_t value) {
    return expr_integer(sorter->rows->graph, value);
}

static const Expr *runs_of(const Sorter *sorter) {
    return expr_ceil_divide(sorter->length, sorter->span);
}

static const Expr *run_room(const Sorter *sorter, const Expr *span) {
    return expr_max(expr_min(sorter->wanted, span), number(sorter, 1));
}

static const Expr *merged_span(const Sorter *sorter) {
    return expr_min(expr_times(sorter->span, sorter->ways), expr_max(sorter->length, sorter->span));
}

static void define_listed_rows(Kernel *kernel, const Sort *sort) {
    const char *order = kernel_written_tensor(kernel, sort->order);
    define_method(kernel, "int length(int row)", "return %s[row];",
                  kernel_tensor(kernel, sort->counts));
    define_method(kernel, "int position(int row, int place)", "return %s[row * stride() + place];",
                  order);
    define_method(kernel, "void store(int row, int place, int position)",
                  "%s[row * stride() + place] = position;", order);
}

static void define_whole_rows(Kernel *kernel, const Sort *sort) {
    Tensor *const *outputs = sort->node->outputs;
    define_method(kernel, "int length(int)", "return stride();");
    define_method(kernel, "int position(int, int place)", "return place;");
    Scope *body = open_function(kernel, "void store(int row, int place, int position)");
    emit_line(body, "%s[row * wanted() + place] = width() > 0 ? element(row, position, 0) : 0;",
              kernel_tensor(kernel, outputs[0]));
    emit_line(body, "%s[row * wanted() + place] = position;", kernel_tensor(kernel, outputs[1]));
    if (expr_is(sort->node->opaque->arguments.items[TOP_K_GIVES_PLACES], 1)) {
        emit_line(body, "%s[row * stride() + position] = place;",
                  kernel_tensor(kernel, outputs[2]));
    }
    close_scope(body);
}

static Kernel begin_pass(const Sorter *sorter, const char *pass) {
    const Sort *sort = sorter->sort;
    Kernel kernel = kernel_begin(sort->lowering, sort->node);
    kernel_define_as(&kernel, "SortPass", "pass", pass);
    kernel_define(&kernel, "CAPACITY", sorter->capacity);
    kernel_define(&kernel, "WAYS", sorter->ways);
    kernel_define(&kernel, "LARGEST", sort->largest);
    kernel_define(&kernel, "NAN_FIRST", sort->nan_first);
    kernel_define(&kernel, "SELECTS", sorter->selects);
    kernel_define(&kernel, "WANTS_ONE", sorter->wanted->max <= 1);
    kernel_define_type(&kernel, "Element", element_type_name(sort->x->type));
    kernel_define_size(&kernel, "rows", sort->rows);
    kernel_define_size(&kernel, "stride", sort->length);
    kernel_define_size(&kernel, "width", sort->width);
    kernel_define_size(&kernel, "wanted", sort->wanted);
    kernel_define_size(&kernel, "span", sorter->span);
    kernel_assume_small(&kernel,
                        expr_multiply(expr_multiply(sort->rows, sort->length), sort->width));
    define_method(&kernel, "Element element(int row, int position, int column)",
                  "return %s[(row * stride() + position) * width() + column];",
                  kernel_tensor(&kernel, plain_operand(sort->x)));
    (sort->counts ? define_listed_rows : define_whole_rows)(&kernel, sort);
    return kernel;
}

static void define_runs(Kernel *kernel, const Sorter *sorter) {
    kernel_define_size(kernel, "runs", runs_of(sorter));
    kernel_define_size(kernel, "run_room", run_room(sorter, sorter->span));
    kernel_define_size(kernel, "row_room", sorter->row_room);
    define_method(kernel, "char *to()", "return (char *)%s;",
                  sorter->to ? kernel_written_tensor(kernel, sorter->to) : "0");
}

static void launch_pass(Kernel *kernel, const char *what, const Expr *blocks, int threads,
                        int shared_bytes) {
    const char *description =
        work_format(kernel->code.work, "%s, %s", kernel->node->opaque->name, what);
    kernel_launch(kernel, &(KernelLaunch){"sort", description, blocks, threads, shared_bytes});
}

static void launch_for_slots(Kernel *kernel, const char *what, const Expr *slots,
                             const Expr *is_needed) {
    kernel_assume_small(kernel, slots);
    const Expr *blocks = expr_ceil_divide(slots, expr_integer(slots->graph, SMALL_BLOCK));
    launch_pass(kernel, what, expr_multiply(blocks, is_needed), SMALL_BLOCK, 0);
}

// Returns the most runs that a row can have.
static int64_t choose_spans(Sorter *sorter, int threads) {
    const Sort *sort = sorter->sort;
    const Expr *length = sorter->length;
    int64_t busy = 2 * (int64_t)sort->lowering->device->multiprocessors;
    int64_t rows = plan_estimate(sort->lowering->plan, sorter->rows);
    sorter->threads = threads;
    sorter->capacity = 2 * threads; // the bins take the place of the second buffer
    while (sorter->capacity * sorter->item_bytes < BUFFER_BYTES && sorter->capacity < length->max &&
           sorter->capacity / 2 < sorter->wanted->max) {
        sorter->capacity *= 2;
    }
    sorter->selects = sorter->wanted->max <= sorter->capacity && sort->wanted != sort->length &&
                      sorter->wanted->min < length->max;
    if (!sorter->selects) {
        sorter->span = number(sorter, sorter->capacity);
        sorter->ways =
            (double)rows * (double)plan_estimate(sort->lowering->plan, length) > 1 << 19 ? 4 : 8;
        int64_t longest = length->max < MAX_DIMENSION ? length->max : MAX_DIMENSION;
        return (longest - 1) / sorter->capacity + 1;
    }
    // Up to 64 runs take one launch to merge if they are short, and two otherwise.
    sorter->ways = sorter->wanted->max <= 16 ? 64 : 8;
    const Expr *one = number(sorter, 1);
    const Expr *runs = expr_min(
        expr_floor_divide(number(sorter, busy), expr_max(sorter->rows, one)),
        expr_max(expr_floor_divide(length, number(sorter, LONG_SPAN)), number(sorter, 64)));
    const Expr *span = expr_ceil_divide(length, expr_max(runs, one));
    sorter->span =
        expr_select(expr_less(number(sorter, UNCUT_ROW), length),
                    expr_max(span, number(sorter, LEAST_SPAN)), number(sorter, UNCUT_ROW));
    return length->max <= UNCUT_ROW ? 1 : busy;
}

// Room for the runs of all rows, if this launch leaves more than one in each.
static Tensor *scratch_for_runs(const Sorter *sorter, const Expr *span) {
    const Expr *items = expr_multiply(sorter->rows, sorter->row_room);
    items = expr_multiply(items, expr_less(span, sorter->length));
    return expr_is(items, 0)
               ? NULL
               : scratch_vector(THIMBLE_INT64, expr_times(items, sorter->item_bytes / 8));
}

static void lower_merges(Sorter *sorter, int64_t most_runs, const Expr *has_runs) {
    Tensor *other = most_runs > sorter->ways ? scratch_for_runs(sorter, merged_span(sorter)) : NULL;
    for (int64_t runs = most_runs; runs > 1; runs = (runs - 1) / sorter->ways + 1) {
        const Expr *is_needed = expr_and(has_runs, expr_less(sorter->span, sorter->length));
        if (expr_is(is_needed, 0) || !sorter->to) {
            return;
        }
        sorter->from = sorter->to;
        sorter->to = other;
        other = sorter->from;
        Kernel kernel = begin_pass(sorter, "MERGE_RUNS");
        define_runs(&kernel, sorter);
        kernel_define_size(&kernel, "merged_room", run_room(sorter, merged_span(sorter)));
        define_method(&kernel, "const char *from()", "return (const char *)%s;",
                      kernel_tensor(&kernel, sorter->from));
        const Expr *slots = expr_multiply(runs_of(sorter), run_room(sorter, sorter->span));
        launch_for_slots(&kernel, "merge", expr_multiply(sorter->rows, slots), is_needed);
        sorter->span = merged_span(sorter);
    }
}

static void lower_in_blocks(Sorter sorter, int threads, const Expr *is_needed) {
    enum {
        COUNTERS_BYTES = 128
    };
    if (expr_is(is_needed, 0)) {
        return;
    }
    int64_t most_runs = choose_spans(&sorter, threads);
    sorter.row_room = expr_multiply(runs_of(&sorter), run_room(&sorter, sorter.span));
    sorter.to = most_runs > 1 ? scratch_for_runs(&sorter, sorter.span) : NULL;
    Kernel kernel = begin_pass(&sorter, "SORT_SPANS");
    define_runs(&kernel, &sorter);
    launch_pass(&kernel, sorter.selects ? "select" : "sort",
                expr_multiply(expr_multiply(sorter.rows, runs_of(&sorter)), is_needed), threads,
                2 * sorter.capacity * sorter.item_bytes + COUNTERS_BYTES);
    lower_merges(&sorter, most_runs, is_needed);
}

static void lower_counting(Sorter sorter, const Expr *is_needed) {
    if (expr_is(is_needed, 0)) {
        return;
    }
    choose_spans(&sorter, SMALL_BLOCK); // for constants that this pass declares, but does not use
    sorter.span = expr_max(sorter.length, number(&sorter, 1));
    Kernel kernel = begin_pass(&sorter, "SORT_BY_COUNTING");
    launch_for_slots(&kernel, "by counting", expr_multiply(sorter.rows, sorter.length), is_needed);
}

void lower_sort(const Sort *sort) {
    const Sorter sorter = {sort, expr_over_all_rounds(sort->rows),
                           expr_over_all_rounds(sort->length), expr_over_all_rounds(sort->wanted),
                           2 * (int)type_size(sort->x->type)};
    const Expr *has_results = expr_less(number(&sorter, 0), sorter.wanted);
    // Counting cannot work in place.
    const Expr *is_short = sort->order ? number(&sorter, 0)
                                       : expr_less_equal(sorter.length, number(&sorter, SHORT_ROW));
    lower_counting(sorter, expr_and(has_results, is_short));
    const Expr *takes_blocks = expr_and(has_results, expr_not(is_short));

    // Many rows that each fit a block's buffer get small blocks.
    const Expr *fitting = number(&sorter, BUFFER_BYTES / sorter.item_bytes);
    const Expr *processors = number(&sorter, sort->lowering->device->multiprocessors);
    const Expr *is_light =
        expr_and(expr_less_equal(sorter.length, fitting), expr_less(processors, sorter.rows));
    Sorter light = sorter;
    light.length = expr_min(sorter.length, fitting);
    lower_in_blocks(light, sorter.wanted->max <= 1 ? SMALL_BLOCK / 2 : SMALL_BLOCK,
                    expr_and(takes_blocks, is_light));
    lower_in_blocks(sorter, LARGE_BLOCK, expr_and(takes_blocks, expr_not(is_light)));
}

void cuda_lower_top_k(const Lowering *lowering, const Node *node) {
    const Expr *const *arguments = node->opaque->arguments.items;
    lower_sort(&(Sort){lowering, node, node->opaque->inputs.items[0], arguments[TOP_K_ROWS],
                       arguments[TOP_K_LENGTH], arguments[TOP_K_WIDTH], arguments[TOP_K_WANTED],
                       expr_is(arguments[TOP_K_LARGEST], 1),
                       expr_is(arguments[TOP_K_NAN_FIRST], 1)});
}
