#include "builder/ir/exact_halves.h"

#include "base/element.h"
#include "builder/ir/folding.h"
#include "builder/ir/interpreter.h"

#include <math.h>
#include <string.h>

static bool is_half(float value) {
    enum {
        DROPPED_BITS = 0x1fff
    };
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    bool is_normal = fabsf(value) >= FLOAT16_LEAST_NORMAL && fabsf(value) <= FLOAT16_MAX;
    return is_normal ? !(bits & DROPPED_BITS) : value == float16_to_float(float_to_float16(value));
}

static void check_elements(void *are_halves, const void *elements, size_t count) {
    size_t i = 0;
    while (*(bool *)are_halves && i < count && is_half(((const float *)elements)[i])) {
        i++;
    }
    *(bool *)are_halves &= i == count;
}

static bool holds_halves(Tensor *tensor) {
    Constant *constant = constant_of(tensor);
    if (!constant->exact_type) {
        bool are_halves = true;
        if (is_view_recipe(tensor)) {
            are_halves = is_exact_as_halves(tensor->producer->values[0]);
        } else {
            evaluate_constant(tensor, THIMBLE_FLOAT32, check_elements, &are_halves);
        }
        constant->exact_type = are_halves ? THIMBLE_FLOAT16 : THIMBLE_FLOAT32;
    }
    return constant->exact_type == THIMBLE_FLOAT16;
}

bool is_exact_as_halves(const Expr *value) {
    if (value->type != VALUE_FLOAT) {
        return false;
    }
    if (value->op == OP_SELECT) {
        return is_exact_as_halves(value->arguments[1]) && is_exact_as_halves(value->arguments[2]);
    }
    if (expr_is_constant(value)) {
        return is_half((float)value->value.real);
    }
    return value->tensor && holds_halves(value->tensor);
}
