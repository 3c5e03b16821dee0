// The values of a plan's sizes, for given values of its symbols.
#ifndef THIMBLE_RUNTIME_SIZES_H
#define THIMBLE_RUNTIME_SIZES_H

#include "format/carver.h"
#include "format/plan.h"

// The stretch of the list that holds every size which depends on one repeat's index.
typedef struct SizeSpan {
    SizeId begin;
    SizeId end; // 0 until it has been looked for
} SizeSpan;

typedef struct Sizes {
    const Plan *plan;
    const uint64_t *repeat_masks;
    int64_t *symbols;
    SizeSpan *spans; // by symbol
    Value *values;
    // Wrapping is no error by itself, since a select may discard the result.
    bool *has_wrapped;
    bool *is_absent; // by input: it is empty, and has not the shape that its dimensions give
} Sizes;

Sizes sizes_carve(const Plan *plan, const uint64_t *repeat_masks, Carver *carver);

// Evaluates every size from the symbols.
void sizes_evaluate(Sizes *sizes);
// Evaluates one from those before it.
void sizes_evaluate_one(Sizes *sizes, SizeId id);
// Sets a repeat's index, and evaluates only what depends on it.
void sizes_set_index(Sizes *sizes, uint32_t index_symbol, int64_t index);

static inline int64_t sizes_integer(const Sizes *sizes, SizeId id) {
    return sizes->values[id].integer;
}

// A dimension of a port, or its bound if it depends on data.
static inline SizeId sizes_largest_dim(const Sizes *sizes, const PlanPort *port, uint32_t axis) {
    return sizes->repeat_masks[port->dims[axis]] ? port->bounds[axis] : port->dims[axis];
}

bool sizes_depend_on_data(const Sizes *sizes, const PlanPort *port);
// Whether a run must find out how large the port may be.
bool sizes_lack_bound(const Sizes *sizes, const PlanPort *port);
// A port's shape with such bounds, and THIMBLE_UNKNOWN for want of one; and as it is after a run.
thimble_shape sizes_shape(const Sizes *sizes, const PlanPort *port);
thimble_shape sizes_result_shape(const Sizes *sizes, const PlanPort *port);

#endif
