#include "format/operation.h"

#include "base/element.h"

#include <math.h>
#include <string.h>

typedef struct OperationTraits {
    const char *name;
    int arity;
    double (*function)(double); // of a unary operation on floats
} OperationTraits;

static double negate(double x) {
    return -x;
}

static double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

static double round_to_float16(double x) {
    return float16_to_float(float_to_float16((float)x));
}

static double round_to_bfloat16(double x) {
    return bfloat16_to_float(float_to_bfloat16((float)x));
}

static const OperationTraits OPERATIONS[OPERATION_COUNT] = {
    [OP_CONSTANT] = {"constant"},
    [OP_SYMBOL] = {"symbol"},
    [OP_INDEX] = {"index"},
    [OP_LOAD] = {"load"},
    [OP_READ] = {"read"},
    [OP_ACCUMULATOR] = {"accumulator"},
    [OP_REDUCE_SUM] = {"reduce_sum"},
    [OP_REDUCE_PRODUCT] = {"reduce_product"},
    [OP_REDUCE_MIN] = {"reduce_min"},
    [OP_REDUCE_MAX] = {"reduce_max"},
    [OP_REDUCE_VARIANCE] = {"reduce_variance"},
    [OP_SELECT] = {"select", 3},
    [OP_CONVERT] = {"convert", 1},
    [OP_ADD] = {"add", 2},
    [OP_MULTIPLY] = {"multiply", 2},
    [OP_MIN] = {"min", 2},
    [OP_MAX] = {"max", 2},
    [OP_POWER] = {"pow", 2},
    [OP_LESS] = {"less", 2},
    [OP_LESS_EQUAL] = {"less_equal", 2},
    [OP_EQUAL] = {"equal", 2},
    [OP_FLOOR_DIVIDE] = {"floor_divide", 2},
    [OP_MODULO] = {"modulo", 2},
    [OP_AND] = {"and", 2},
    [OP_OR] = {"or", 2},
    [OP_XOR] = {"xor", 2},
    [OP_SHIFT_LEFT] = {"shift_left", 2},
    [OP_SHIFT_RIGHT] = {"shift_right", 2},
    [OP_SUBTRACT] = {"subtract", 2},
    [OP_DIVIDE] = {"divide", 2},
    [OP_REMAINDER] = {"fmod", 2},
    [OP_NEGATE] = {"negate", 1, negate},
    [OP_ABS] = {"fabs", 1, fabs},
    [OP_FLOOR] = {"floor", 1, floor},
    [OP_CEIL] = {"ceil", 1, ceil},
    [OP_ROUND] = {"rint", 1, rint},
    [OP_SQRT] = {"sqrt", 1, sqrt},
    [OP_EXP] = {"exp", 1, exp},
    [OP_EXPM1] = {"expm1", 1, expm1},
    [OP_LOG] = {"log", 1, log},
    [OP_LOG1P] = {"log1p", 1, log1p},
    [OP_SIGMOID] = {"sigmoid", 1, sigmoid},
    [OP_TANH] = {"tanh", 1, tanh},
    [OP_ERF] = {"erf", 1, erf},
    [OP_SIN] = {"sin", 1, sin},
    [OP_COS] = {"cos", 1, cos},
    [OP_TAN] = {"tan", 1, tan},
    [OP_ASIN] = {"asin", 1, asin},
    [OP_ACOS] = {"acos", 1, acos},
    [OP_ATAN] = {"atan", 1, atan},
    [OP_SINH] = {"sinh", 1, sinh},
    [OP_COSH] = {"cosh", 1, cosh},
    [OP_ASINH] = {"asinh", 1, asinh},
    [OP_ACOSH] = {"acosh", 1, acosh},
    [OP_ATANH] = {"atanh", 1, atanh},
    [OP_ROUND_TO_FLOAT16] = {"round_to_float16", 1, round_to_float16},
    [OP_ROUND_TO_BFLOAT16] = {"round_to_bfloat16", 1, round_to_bfloat16},
};

const char *operation_name(Operation op) {
    return OPERATIONS[op].name;
}

int operation_arity(Operation op) {
    return OPERATIONS[op].arity;
}

bool operation_is_reduction(Operation op) {
    return op >= OP_REDUCE_SUM && op <= OP_REDUCE_VARIANCE;
}

bool operation_rounds_to_16_bits(Operation op) {
    return op == OP_ROUND_TO_FLOAT16 || op == OP_ROUND_TO_BFLOAT16;
}

Operation reduction_step(Operation reduction) {
    switch (reduction) {
    case OP_REDUCE_PRODUCT:
        return OP_MULTIPLY;
    case OP_REDUCE_MIN:
        return OP_MIN;
    case OP_REDUCE_MAX:
        return OP_MAX;
    default:
        return OP_ADD;
    }
}

bool operation_accepts(Operation op, ValueType argument_type) {
    if (op >= OP_SUBTRACT) {
        return argument_type != VALUE_INTEGER;
    }
    if (op >= OP_FLOOR_DIVIDE) {
        return argument_type == VALUE_INTEGER;
    }
    return op >= OP_SELECT;
}

static int64_t floor_divide(int64_t a, int64_t b) {
    if (b == 0 || b == -1) { // the smallest integer over -1 would trap
        return (int64_t)((uint64_t)a * (uint64_t)b);
    }
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

static int64_t integer_power(int64_t base, int64_t exponent) {
    if (exponent < 0 && base != 1 && base != -1) {
        return 0;
    }
    uint64_t result = 1;
    uint64_t square = (uint64_t)base;
    for (uint64_t bits = (uint64_t)exponent; bits; bits >>= 1) {
        result *= bits & 1 ? square : 1;
        square *= square;
    }
    return (int64_t)result;
}

static int64_t apply_to_integers(Operation op, int64_t a, int64_t b) {
    uint64_t left = (uint64_t)a;
    uint64_t right = (uint64_t)b;
    switch (op) {
    case OP_ADD:
        return (int64_t)(left + right);
    case OP_MULTIPLY:
        return (int64_t)(left * right);
    case OP_MIN:
        return a < b ? a : b;
    case OP_MAX:
        return a > b ? a : b;
    case OP_POWER:
        return integer_power(a, b);
    case OP_LESS:
        return a < b;
    case OP_LESS_EQUAL:
        return a <= b;
    case OP_EQUAL:
        return a == b;
    case OP_FLOOR_DIVIDE:
        return floor_divide(a, b);
    case OP_MODULO:
        return b ? (int64_t)(left - (uint64_t)floor_divide(a, b) * right) : 0;
    case OP_AND:
        return a & b;
    case OP_OR:
        return a | b;
    case OP_XOR:
        return a ^ b;
    case OP_SHIFT_LEFT:
        return right < 64 ? (int64_t)(left << right) : 0;
    default:
        return right < 64 ? (int64_t)(left >> right) : 0;
    }
}

static double apply_to_reals(Operation op, double a, double b) {
    switch (op) {
    case OP_ADD:
        return a + b;
    case OP_SUBTRACT:
        return a - b;
    case OP_MULTIPLY:
        return a * b;
    case OP_DIVIDE:
        return a / b;
    case OP_MIN:
        return a < b || isnan(a) ? a : b;
    case OP_MAX:
        return a > b || isnan(a) ? a : b;
    case OP_POWER:
        return pow(a, b);
    case OP_LESS:
        return a < b;
    case OP_LESS_EQUAL:
        return a <= b;
    case OP_EQUAL:
        return a == b;
    default:
        return fmod(a, b);
    }
}

static Value value_from_real(ValueType type, double real) {
    if (type != VALUE_INTEGER) {
        return (Value){.real = type == VALUE_FLOAT ? (float)real : real};
    }
    if (fabs(real) < 0x1p63) {
        return (Value){.integer = (int64_t)real};
    }
    if (isnan(real)) {
        return (Value){.integer = 0};
    }
    return (Value){.integer = real > 0 ? INT64_MAX : INT64_MIN};
}

static Value value_from_integer(ValueType type, int64_t integer) {
    if (type == VALUE_INTEGER) {
        return (Value){.integer = integer};
    }
    return (Value){.real = type == VALUE_FLOAT ? (double)(float)integer : (double)integer};
}

Value operation_apply(Operation op, ValueType result_type, ValueType argument_type,
                      const Value *arguments) {
    if (op == OP_SELECT) {
        return arguments[0].integer ? arguments[1] : arguments[2];
    }
    if (op == OP_CONVERT) {
        return argument_type == VALUE_INTEGER
                   ? value_from_integer(result_type, arguments[0].integer)
                   : value_from_real(result_type, arguments[0].real);
    }
    if (argument_type == VALUE_INTEGER) {
        return (Value){.integer =
                           apply_to_integers(op, arguments[0].integer, arguments[1].integer)};
    }
    if (OPERATIONS[op].function) {
        return value_from_real(result_type, OPERATIONS[op].function(arguments[0].real));
    }
    return value_from_real(result_type, apply_to_reals(op, arguments[0].real, arguments[1].real));
}

ValueType value_type_of(thimble_type element_type) {
    if (element_type == THIMBLE_FLOAT64) {
        return VALUE_DOUBLE;
    }
    return type_is_float(element_type) ? VALUE_FLOAT : VALUE_INTEGER;
}

// Elements in a model file need not be aligned, so they are copied through this.
typedef union Element {
    uint8_t u8;
    int8_t i8;
    uint16_t u16;
    int16_t i16;
    uint32_t u32;
    int32_t i32;
    int64_t i64;
    float f32;
    double f64;
} Element;

Value value_load(thimble_type element_type, const void *elements, int64_t offset) {
    size_t size = type_size(element_type);
    Element element = {.i64 = 0};
    memcpy(&element, (const char *)elements + offset * (int64_t)size, size);
    switch (element_type) {
    case THIMBLE_FLOAT32:
        return (Value){.real = element.f32};
    case THIMBLE_FLOAT64:
        return (Value){.real = element.f64};
    case THIMBLE_FLOAT16:
        return (Value){.real = float16_to_float(element.u16)};
    case THIMBLE_BFLOAT16:
        return (Value){.real = bfloat16_to_float(element.u16)};
    case THIMBLE_BOOL:
        return (Value){.integer = element.u8 != 0};
    case THIMBLE_INT8:
        return (Value){.integer = (int64_t)element.i8};
    case THIMBLE_INT16:
        return (Value){.integer = element.i16};
    case THIMBLE_INT32:
        return (Value){.integer = element.i32};
    default: // unsigned, or all 64 bits; the host is little-endian
        return (Value){.integer = element.i64};
    }
}

void value_store(thimble_type element_type, void *elements, int64_t offset, Value value) {
    Element element = {.i64 = value.integer};
    if (element_type == THIMBLE_FLOAT32) {
        element.f32 = (float)value.real;
    } else if (element_type == THIMBLE_FLOAT16) {
        element.u16 = float_to_float16((float)value.real);
    } else if (element_type == THIMBLE_BFLOAT16) {
        element.u16 = float_to_bfloat16((float)value.real);
    } else if (element_type == THIMBLE_BOOL) {
        element.u8 = value.integer != 0;
    }
    size_t size = type_size(element_type);
    memcpy((char *)elements + offset * (int64_t)size, &element, size);
}
