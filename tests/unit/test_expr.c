// The integer simplifier, against plain evaluation of what it was given.
#include "support_scratch.h"

#include "builder/ir/views.h"

enum {
    AXES = 3,
    MOST_STEPS = 10
};

static int create_graph(void **state) {
    *state = graph_create(work_create(NULL));
    return 0;
}

static int destroy_graph(void **state) {
    work_destroy(((Graph *)*state)->work);
    return 0;
}

#define GRAPH_TEST(test) cmocka_unit_test_setup_teardown(test, create_graph, destroy_graph)

static uint32_t random_below(uint64_t *seed, size_t limit) {
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)((*seed >> 33) % limit);
}

// Leaves, then steps that each combine two earlier values.
typedef struct Program {
    int leaf_count;
    int count;
    const Expr *simplified[32];
    Operation ops[32];
    int arguments[32][2];
} Program;

static void add_random_steps(Program *program, uint64_t *seed) {
    static const Operation ops[] = {
        OP_ADD,    OP_ADD, OP_ADD, OP_MULTIPLY, OP_MULTIPLY, OP_FLOOR_DIVIDE, OP_FLOOR_DIVIDE,
        OP_MODULO, OP_MIN, OP_MAX, OP_MODULO,   OP_LESS,     OP_EQUAL,        OP_AND};
    for (int step = 0; step < MOST_STEPS; step++) {
        int at = program->count++;
        Operation op = ops[random_below(seed, COUNT_OF(ops))];
        bool scales = op == OP_MULTIPLY || op == OP_FLOOR_DIVIDE || op == OP_MODULO;
        int left = random_below(seed, 2) ? at - 1 : (int)random_below(seed, (size_t)at);
        int right = scales ? AXES + (int)random_below(seed, (size_t)(program->leaf_count - AXES))
                           : (int)random_below(seed, (size_t)at);
        program->ops[at] = op;
        program->arguments[at][0] = left;
        program->arguments[at][1] = right;
        program->simplified[at] =
            expr_binary(op, program->simplified[left], program->simplified[right]);
    }
}

static void check_at(const Program *program, const int64_t *indices) {
    Value values[32];
    for (int i = 0; i < program->count; i++) {
        const Expr *x = program->simplified[i];
        int64_t actual = expr_evaluate_at(x, NULL, indices);
        values[i].integer = actual;
        if (i >= program->leaf_count) {
            Value pair[] = {values[program->arguments[i][0]], values[program->arguments[i][1]]};
            values[i] = operation_apply(program->ops[i], VALUE_INTEGER, VALUE_INTEGER, pair);
        }
        if (actual != values[i].integer || actual < x->min || actual > x->max) {
            fail_msg("%s is wrong or out of its bounds", expr_to_string(x));
        }
    }
    const Expr *last = program->simplified[program->count - 1];
    assert_int_equal(expr_evaluate_at(expr_recombine(last), NULL, indices),
                     values[program->count - 1].integer);
}

static void simplifying_never_changes_a_value(void **state) {
    Graph *graph = *state;
    const Expr *width = graph_symbol(graph, "w", 1, 1000, 1);
    const Expr *leaves[] = {expr_index(0, expr_integer(graph, 4)),
                            expr_index(1, width),
                            expr_index(2, expr_integer(graph, 9)),
                            width,
                            expr_plus(width, 1),
                            expr_times(width, 4),
                            expr_integer(graph, -3),
                            expr_integer(graph, -1),
                            expr_integer(graph, 2),
                            expr_integer(graph, 3),
                            expr_integer(graph, 4),
                            expr_integer(graph, 12)};
    uint64_t seed = 1;
    for (int trial = 0; trial < 3000; trial++) {
        Program program = {COUNT_OF(leaves), COUNT_OF(leaves)};
        for (int i = 0; i < program.count; i++) {
            program.simplified[i] = leaves[i];
        }
        add_random_steps(&program, &seed);
        for (int point = 0; point < 12; point++) {
            int64_t w = 1 + random_below(&seed, 7);
            graph->symbols.items[0].typical = w;
            int64_t indices[AXES] = {random_below(&seed, 4), 0, 0};
            indices[1] = random_below(&seed, (size_t)w);
            indices[2] = random_below(&seed, 9);
            check_at(&program, indices);
        }
    }
}

static void flattening_and_unflattening_cancel(void **state) {
    Graph *graph = *state;
    const Expr *height = graph_symbol(graph, "h", 1, MAX_DIMENSION, 5);
    const Expr *width = graph_symbol(graph, "w", 1, MAX_DIMENSION, 7);
    Shape shape = {4,
                   {expr_integer(graph, 3), height, expr_plus(width, 2), expr_integer(graph, 8)}};
    const Expr *indices[MAX_RANK];
    const Expr *again[MAX_RANK];
    shape_indices(&shape, indices);
    unflatten_index(flatten_indices(graph, indices, shape.dims, 4), shape.dims, 4, again);
    assert_memory_equal(again, indices, 4 * sizeof *again);

    const Expr *position = expr_index(0, shape_element_count(graph, &shape));
    unflatten_index(position, shape.dims, 4, again);
    assert_ptr_equal(flatten_indices(graph, again, shape.dims, 4), position);
}

static void lanes_of_a_vector_share_their_condition(void **state) {
    Graph *graph = *state;
    const Expr *first = expr_times(expr_index(0, expr_integer(graph, 10)), 8);
    const Expr *limit = expr_integer(graph, 32);
    assert_ptr_equal(expr_less(first, limit), expr_less(expr_plus(first, 7), limit));
    assert_ptr_not_equal(expr_less(first, limit), expr_less(expr_plus(first, 8), limit));
}

static void data_that_may_overflow_is_left_alone(void **state) {
    Graph *graph = *state;
    const Expr *x = load_in_place(graph_input(graph, "x", THIMBLE_INT64, &(Shape){0}));
    assert_false(expr_is_constant(expr_less(x, expr_plus(x, 1))));
    assert_ptr_not_equal(expr_floor_divide(expr_times(x, 2), expr_integer(graph, 2)), x);
}

static void sizes_scaled_in_floats_stay_integers(void **state) {
    Graph *graph = *state;
    const Expr *height = graph_symbol(graph, "h", 1, MAX_DIMENSION, 5);
    const Expr *scaled =
        expr_multiply(expr_convert(height, VALUE_FLOAT), expr_number(graph, VALUE_FLOAT, 2));
    assert_ptr_equal(expr_convert(expr_unary(OP_FLOOR, scaled), VALUE_INTEGER),
                     expr_times(height, 2));
}

static void sizes_keep_the_rounding_of_floats(void **state) {
    Graph *graph = *state;
    const Expr *height = expr_convert(graph_symbol(graph, "h", 1, MAX_DIMENSION, 4), VALUE_FLOAT);
    const Expr *factor = expr_number(graph, VALUE_FLOAT, 41);
    const Expr *almost = expr_multiply(expr_divide(height, factor), factor);
    assert_int_equal(expr_typical(expr_convert(almost, VALUE_INTEGER)), 3);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        GRAPH_TEST(simplifying_never_changes_a_value),
        GRAPH_TEST(flattening_and_unflattening_cancel),
        GRAPH_TEST(lanes_of_a_vector_share_their_condition),
        GRAPH_TEST(data_that_may_overflow_is_left_alone),
        GRAPH_TEST(sizes_scaled_in_floats_stay_integers),
        GRAPH_TEST(sizes_keep_the_rounding_of_floats),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
