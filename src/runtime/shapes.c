#include "runtime/shapes.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    // Strided networks accept multiples of a power of two, and none is known to need more.
    LARGEST_SUGGESTED_MULTIPLE = 256
};

typedef struct InputAxis {
    uint32_t input;
    uint32_t axis;
} InputAxis;

thimble_shape declared_shape(const Plan *plan, const PlanPort *port) {
    thimble_shape shape = {.rank = (int)port->rank};
    for (int axis = 0; axis < shape.rank; axis++) {
        const PlanSize *dim = &plan->sizes[port->dims[axis]];
        bool is_fixed = dim->op == OP_CONSTANT && !port->varying_rank;
        shape.dims[axis] = is_fixed ? dim->value.integer : THIMBLE_UNKNOWN;
    }
    return shape;
}

void append_input_shapes(const Sizes *sizes, thimble_error *error) {
    for (uint32_t i = 0; i < sizes->plan->input_count; i++) {
        if (i >= required_input_count(sizes->plan) && sizes->is_absent[i]) {
            continue;
        }
        const PlanPort *input = &sizes->plan->inputs[i];
        thimble_shape shape = sizes_shape(sizes, input);
        error_append(error, "%s%s=%s", i > 0 ? ", " : "", input->name, written_shape(&shape).text);
    }
}

thimble_status profile_from_options(const Plan *plan, bool has_profile, int requested, int *profile,
                                    thimble_error *error) {
    if (has_profile && (requested < 0 || (uint32_t)requested >= plan->profile_count)) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT,
                    "there is no profile %d: the engine has %" PRIu32 ", numbered from 0",
                    requested, plan->profile_count);
    }
    *profile = has_profile ? requested : ANY_PROFILE;
    return THIMBLE_OK;
}

// Only an optional input gets this far with no rank.
static bool is_left_out(const thimble_shape *shape) {
    return shape->rank == THIMBLE_UNKNOWN;
}

static bool is_excused(const PlanPort *port, const thimble_shape *shape) {
    return is_left_out(shape) || (port->may_be_absent && shape_elements(shape) == 0);
}

thimble_status check_input_shape(const Plan *plan, uint32_t input, const thimble_shape *shape,
                                 thimble_error *error) {
    const char *name = plan->inputs[input].name;
    thimble_shape declared = declared_shape(plan, &plan->inputs[input]);
    if (shape->rank < 0 || shape->rank > THIMBLE_MAX_RANK) {
        return FAIL(error, THIMBLE_ERROR_SHAPE, "input \"%s\" must have rank %d, not %d", name,
                    declared.rank, shape->rank);
    }
    if (shape->rank != declared.rank) {
        return FAIL(error, THIMBLE_ERROR_SHAPE,
                    "input \"%s\" must have rank %d (%s), but has rank %d (%s)", name,
                    declared.rank, written_shape(&declared).text, shape->rank,
                    written_shape(shape).text);
    }
    for (int axis = 0; axis < shape->rank; axis++) {
        if (shape->dims[axis] < 0) {
            return FAIL(error, THIMBLE_ERROR_SHAPE,
                        "axis %d of input \"%s\" has the negative size %" PRId64, axis, name,
                        shape->dims[axis]);
        }
        bool is_free =
            declared.dims[axis] == THIMBLE_UNKNOWN ||
            (plan->inputs[input].dim_names[axis][0] && is_excused(&plan->inputs[input], shape));
        if (!is_free && declared.dims[axis] != shape->dims[axis]) {
            return FAIL(error, THIMBLE_ERROR_SHAPE,
                        "input \"%s\" must be %s, but is %s: this engine's axis %d is fixed", name,
                        written_shape(&declared).text, written_shape(shape).text, axis);
        }
    }
    return THIMBLE_OK;
}

// ---- Profiles ----

static const thimble_shape_range *range_of(const Plan *plan, int profile, uint32_t input) {
    return &plan->ranges[(size_t)profile * plan->input_count + input];
}

static bool find_axis_outside(const Sizes *sizes, int profile, InputAxis *outside) {
    const Plan *plan = sizes->plan;
    for (uint32_t input = 0; input < plan->input_count; input++) {
        const thimble_shape_range *range = range_of(plan, profile, input);
        bool is_fed = input < required_input_count(plan) || !sizes->is_absent[input];
        for (uint32_t axis = 0; is_fed && axis < plan->inputs[input].rank; axis++) {
            int64_t dim = sizes_integer(sizes, plan->inputs[input].dims[axis]);
            int64_t max = range->max.dims[axis];
            if (dim < range->min.dims[axis] || (max != THIMBLE_UNKNOWN && dim > max)) {
                *outside = (InputAxis){input, axis};
                return true;
            }
        }
    }
    return false;
}

int find_profile(const Sizes *sizes, int only_profile) {
    for (int profile = 0; profile < (int)sizes->plan->profile_count; profile++) {
        InputAxis outside;
        if ((only_profile == ANY_PROFILE || profile == only_profile) &&
            !find_axis_outside(sizes, profile, &outside)) {
            return profile;
        }
    }
    return -1;
}

static thimble_status refuse_by_profiles(const Sizes *sizes, int only_profile,
                                         thimble_error *error) {
    const Plan *plan = sizes->plan;
    bool is_tied = only_profile != ANY_PROFILE;
    error_set(error, THIMBLE_ERROR_SHAPE, "%s ",
              is_tied ? "the profile that this context is tied to does not hold"
                      : "no profile of this engine holds");
    append_input_shapes(sizes, error);
    const char *separator = ":";
    for (int profile = 0; profile < (int)plan->profile_count; profile++) {
        InputAxis outside;
        if ((!is_tied || profile == only_profile) && find_axis_outside(sizes, profile, &outside)) {
            const thimble_shape_range *range = range_of(plan, profile, outside.input);
            error_append(error, "%s profile %d takes \"%s\" from %s to %s", separator, profile,
                         plan->inputs[outside.input].name, written_shape(&range->min).text,
                         written_shape(&range->max).text);
            separator = ";";
        }
    }
    error_append(error, ". Change the shape, or build the engine for it, with `profiles`");
    return THIMBLE_ERROR_SHAPE;
}

static bool is_axis(const PlanSymbol *symbol) {
    return !symbol->is_repeat_index && !symbol->is_mismatch;
}

static void lower_bound_to(int64_t *bound, int64_t limit) {
    if (limit != THIMBLE_UNKNOWN && (*bound == THIMBLE_UNKNOWN || limit < *bound)) {
        *bound = limit;
    }
}

bool evaluate_largest(Sizes *sizes, int profile, const thimble_shape *limits) {
    const Plan *plan = sizes->plan;
    for (uint32_t i = 0; i < plan->symbol_count; i++) {
        sizes->symbols[i] = is_axis(&plan->symbols[i]) ? THIMBLE_UNKNOWN : 0;
    }
    // Axes that share a symbol are held to the tightest of their bounds.
    for (uint32_t input = 0; input < plan->input_count; input++) {
        sizes->is_absent[input] = limits && is_left_out(&limits[input]);
        for (uint32_t axis = 0; !sizes->is_absent[input] && axis < plan->inputs[input].rank;
             axis++) {
            const PlanSize *dim = &plan->sizes[plan->inputs[input].dims[axis]];
            if (dim->op == OP_SYMBOL) {
                int64_t *symbol = &sizes->symbols[dim->value.integer];
                lower_bound_to(symbol, range_of(plan, profile, input)->max.dims[axis]);
                lower_bound_to(symbol, limits ? limits[input].dims[axis] : THIMBLE_UNKNOWN);
            }
        }
    }
    bool is_bounded = true;
    for (uint32_t i = 0; i < plan->symbol_count; i++) {
        const PlanSymbol *symbol = &plan->symbols[i];
        if (is_axis(symbol)) {
            // The symbol's axis may have been fixed, or found to equal another.
            const PlanSize *dim = &plan->sizes[plan->inputs[symbol->input].dims[symbol->axis]];
            sizes->symbols[i] =
                dim->op == OP_SYMBOL ? sizes->symbols[dim->value.integer] : dim->value.integer;
            if (sizes->symbols[i] == THIMBLE_UNKNOWN && sizes->is_absent[symbol->input]) {
                sizes->symbols[i] = 0;
            }
            is_bounded &= sizes->symbols[i] != THIMBLE_UNKNOWN;
        } else if (symbol->is_mismatch) {
            sizes->symbols[i] = sizes->is_absent[symbol->input];
        }
    }
    sizes_evaluate(sizes);
    return is_bounded;
}

// ---- Constraints ----

static bool is_broken(const Sizes *sizes, const PlanConstraint *constraint) {
    int64_t left = sizes_integer(sizes, constraint->left);
    int64_t right = sizes_integer(sizes, constraint->right);
    return !constraint_holds(constraint->kind, left, right);
}

static const PlanConstraint *find_broken_constraint(const Sizes *sizes, uint32_t checked_at) {
    for (uint32_t i = 0; i < sizes->plan->constraint_count; i++) {
        const PlanConstraint *constraint = &sizes->plan->constraints[i];
        if (constraint->checked_at == checked_at && is_broken(sizes, constraint)) {
            return constraint;
        }
    }
    return NULL;
}

static bool evaluate_and_test(Sizes *sizes, int only_profile) {
    sizes_evaluate(sizes);
    return find_profile(sizes, only_profile) >= 0 && !find_broken_constraint(sizes, 0);
}

static int64_t given_value(const Plan *plan, const thimble_shape *shapes, uint32_t symbol) {
    const PlanSymbol *source = &plan->symbols[symbol];
    return is_axis(source) && !is_left_out(&shapes[source->input])
               ? shapes[source->input].dims[source->axis]
               : 0;
}

// Rounds the dynamic axes, and if that is accepted, undoes every rounding that it can.
static bool try_rounding(Sizes *sizes, const thimble_shape *shapes, int only_profile,
                         int64_t multiple, bool rounds_up) {
    const Plan *plan = sizes->plan;
    for (uint32_t i = 0; i < plan->symbol_count; i++) {
        int64_t given = given_value(plan, shapes, i);
        int64_t below = given - given % multiple;
        bool can_rise = rounds_up && below < given && below < INT64_MAX - multiple;
        int64_t rounded = below + (can_rise ? multiple : 0);
        sizes->symbols[i] = rounded > 0 ? rounded : given; // an empty tensor would be no help
    }
    if (!evaluate_and_test(sizes, only_profile)) {
        return false;
    }
    for (uint32_t i = 0; i < plan->symbol_count; i++) {
        int64_t rounded = sizes->symbols[i];
        sizes->symbols[i] = given_value(plan, shapes, i);
        if (!evaluate_and_test(sizes, only_profile)) {
            sizes->symbols[i] = rounded;
        }
    }
    return evaluate_and_test(sizes, only_profile);
}

static void suggest_shapes(Sizes *sizes, const thimble_shape *shapes, int only_profile,
                           thimble_error *error) {
    for (uint32_t input = 0; input < sizes->plan->input_count; input++) {
        if (sizes->is_absent[input]) {
            return;
        }
    }
    for (int64_t multiple = 2; multiple <= LARGEST_SUGGESTED_MULTIPLE; multiple *= 2) {
        if (try_rounding(sizes, shapes, only_profile, multiple, true) ||
            try_rounding(sizes, shapes, only_profile, multiple, false)) {
            error_append(error, ". A shape nearby that works is ");
            append_input_shapes(sizes, error);
            return;
        }
    }
}

static void describe_constraint(const Sizes *sizes, const PlanConstraint *constraint,
                                thimble_error *error) {
    int64_t left = sizes_integer(sizes, constraint->left);
    int64_t right = sizes_integer(sizes, constraint->right);
    error_set(error, THIMBLE_ERROR_SHAPE, "the model does not accept ");
    append_input_shapes(sizes, error);
    error_append(error, ": ");
    if (constraint->node[0] != '\0') {
        error_append(error, "at node \"%s\", ", constraint->node);
    }
    if (constraint->kind == CONSTRAINT_FORBIDS) {
        error_append(error, "%s", constraint->subject);
    } else if (constraint->kind == CONSTRAINT_AT_MOST) {
        error_append(error, "%s must be at most %" PRId64 ", but is %" PRId64, constraint->subject,
                     right, left);
    } else {
        error_append(error, "%s must be equal, but are %" PRId64 " and %" PRId64,
                     constraint->subject, left, right);
    }
}

thimble_status check_constraint(const Sizes *sizes, const PlanConstraint *constraint,
                                thimble_error *error) {
    if (!is_broken(sizes, constraint)) {
        return THIMBLE_OK;
    }
    describe_constraint(sizes, constraint, error);
    return THIMBLE_ERROR_SHAPE;
}

thimble_status check_constraints_at(const Sizes *sizes, uint32_t symbol, thimble_error *error) {
    const PlanConstraint *broken = find_broken_constraint(sizes, symbol + 1);
    return broken ? check_constraint(sizes, broken, error) : THIMBLE_OK;
}

static thimble_status check_shared_axes(const Sizes *sizes, const thimble_shape *shapes,
                                        uint32_t input, thimble_error *error) {
    const Plan *plan = sizes->plan;
    const PlanPort *port = &plan->inputs[input];
    for (uint32_t axis = 0; axis < port->rank; axis++) {
        int64_t expected = sizes_integer(sizes, port->dims[axis]);
        if (shapes[input].dims[axis] != expected && !is_excused(port, &shapes[input])) {
            const PlanSymbol *twin = &plan->symbols[plan->sizes[port->dims[axis]].value.integer];
            return FAIL(error, THIMBLE_ERROR_SHAPE,
                        "axis %" PRIu32 " of input \"%s\" and axis %" PRIu32 " of input \"%s\" "
                        "must be equal, but are %" PRId64 " and %" PRId64,
                        twin->axis, plan->inputs[twin->input].name, axis, port->name, expected,
                        shapes[input].dims[axis]);
        }
    }
    return THIMBLE_OK;
}

static int count_mismatches(const Sizes *sizes, const thimble_shape *shapes, uint32_t input) {
    if (is_left_out(&shapes[input])) {
        return 1;
    }
    const PlanPort *port = &sizes->plan->inputs[input];
    int count = 0;
    for (uint32_t axis = 0; axis < port->rank; axis++) {
        const PlanSize *dim = &sizes->plan->sizes[port->dims[axis]];
        count += shapes[input].dims[axis] !=
                 (dim->op == OP_SYMBOL ? sizes->symbols[dim->value.integer] : dim->value.integer);
    }
    return count;
}

// An empty input that the run may never read gives way to its namesakes.
static void set_symbols(Sizes *sizes, const thimble_shape *shapes) {
    const Plan *plan = sizes->plan;
    for (uint32_t i = 0; i < plan->symbol_count; i++) {
        sizes->symbols[i] = given_value(plan, shapes, i);
    }
    for (uint32_t input = plan->input_count; input-- > 0;) {
        const PlanPort *port = &plan->inputs[input];
        for (uint32_t axis = 0; axis < port->rank && !is_excused(port, &shapes[input]); axis++) {
            const PlanSize *dim = &plan->sizes[port->dims[axis]];
            const PlanSymbol *source =
                dim->op == OP_SYMBOL ? &plan->symbols[dim->value.integer] : NULL;
            if (source && is_excused(&plan->inputs[source->input], &shapes[source->input])) {
                sizes->symbols[dim->value.integer] = shapes[input].dims[axis];
            }
        }
    }
    for (uint32_t input = 0; input < plan->input_count; input++) {
        sizes->is_absent[input] = count_mismatches(sizes, shapes, input) > 0;
    }
    for (uint32_t i = 0; i < plan->symbol_count; i++) {
        if (plan->symbols[i].is_mismatch) {
            sizes->symbols[i] = count_mismatches(sizes, shapes, plan->symbols[i].input);
        }
    }
}

thimble_status accept_shapes(Sizes *sizes, const thimble_shape *shapes, int only_profile,
                             int *profile, thimble_error *error) {
    const Plan *plan = sizes->plan;
    for (uint32_t input = 0; input < plan->input_count; input++) {
        if (input < required_input_count(plan) || !is_left_out(&shapes[input])) {
            TRY(check_input_shape(plan, input, &shapes[input], error));
        }
    }
    set_symbols(sizes, shapes);
    sizes_evaluate(sizes);
    for (uint32_t input = 0; input < plan->input_count; input++) {
        TRY(check_shared_axes(sizes, shapes, input, error));
    }
    *profile = find_profile(sizes, only_profile);
    if (*profile < 0) {
        return refuse_by_profiles(sizes, only_profile, error);
    }
    const PlanConstraint *broken = find_broken_constraint(sizes, 0);
    if (broken) {
        describe_constraint(sizes, broken, error);
        suggest_shapes(sizes, shapes, only_profile, error);
        return THIMBLE_ERROR_SHAPE;
    }
    return THIMBLE_OK;
}
