// Gives a matmul, or a group of ir/projection.h, one launch for a few rows and its members' usual
// ones for more. Both read the same packed weights.
#include "builder/ir/node.h"
#include "builder/targets/cuda/lower.h"
#include "builder/targets/cuda/products/gemv.h"

static const Expr *rows_of(const Projection *projection) {
    Gemm gemm;
    gemm_from_node(projection->matmuls[0], &gemm);
    return group_size(&gemm.rows);
}

bool projection_fits(const Node *group) {
    Projection projection = projection_of(group);
    return suits_gemv(&projection, expr_typical(rows_of(&projection)));
}

static void lower_members(const Lowering *lowering, const Projection *projection) {
    if (projection->norm) {
        cuda_lower_map(lowering, projection->norm, NULL);
    }
    for (int i = 0; i < projection->count; i++) {
        cuda_lower_product(lowering, projection->matmuls[i]);
    }
}

void cuda_lower_projection(const Lowering *lowering, const Node *node) {
    Projection projection = projection_of(node);
    const Expr *rows = rows_of(&projection);
    int64_t estimate = plan_estimate(lowering->plan, rows);
    bool are_always_few = plan_bound(lowering->plan, rows) <= MOST_GEMV_ROWS;
    // A size on the GPU would launch both.
    if (!suits_gemv(&projection, estimate) ||
        (!are_always_few && has_device_size(plan_device_sizes(lowering->plan), rows))) {
        lower_members(lowering, &projection);
        return;
    }
    // A trial runs only at the usual shapes.
    if (are_always_few || (lowering->is_trial && estimate <= MOST_GEMV_ROWS)) {
        lower_gemv(lowering, &projection);
        return;
    }
    const Expr *are_few = expr_less_equal(rows, expr_integer(lowering->graph, MOST_GEMV_ROWS));
    const Lowering few = lowering_if(lowering, are_few);
    Lowering many = lowering_if(lowering, expr_not(are_few));
    many.has_many_rows = true;
    // The last launch is credited with the work.
    if (estimate > MOST_GEMV_ROWS) {
        lower_gemv(&few, &projection);
    }
    lower_members(&many, &projection);
    if (estimate <= MOST_GEMV_ROWS) {
        lower_gemv(&few, &projection);
    }
}
