// The scalar operations of every expression: sizes, indices and fused arithmetic alike.
#ifndef THIMBLE_FORMAT_OPERATION_H
#define THIMBLE_FORMAT_OPERATION_H

#include <thimble/runtime.h>

// Arithmetic has three types. Narrower elements widen when loaded; a boolean is the integer 0 or 1.
typedef enum ValueType {
    VALUE_INTEGER, // 64 bits, wrapping
    VALUE_FLOAT,
    VALUE_DOUBLE,
    VALUE_TYPE_COUNT
} ValueType;

// `real` serves both float types; for VALUE_FLOAT it holds a value that a float can.
typedef union Value {
    int64_t integer;
    double real;
} Value;

// Engine files store these numbers, so a new operation goes at the end.
typedef enum Operation {
    // Values that come from outside the expression.
    OP_CONSTANT,
    OP_SYMBOL,      // a dynamic dimension, or the index of a repeat
    OP_INDEX,       // the position along one axis of a node's domain
    OP_LOAD,        // (is valid, one index for each axis): an element, or 0 where not valid
    OP_READ,        // (is valid, offset in elements): a load whose layout has been applied
    OP_ACCUMULATOR, // in an epilogue, the result of the convolution or matrix product

    // Over the reduced axes of a node's domain. Minimum and maximum pass NaN on.
    OP_REDUCE_SUM,
    OP_REDUCE_PRODUCT,
    OP_REDUCE_MIN,
    OP_REDUCE_MAX,
    OP_REDUCE_VARIANCE, // floats: the mean squared distance from the mean

    OP_SELECT,  // (integer condition, if not 0, if 0); both sides may be evaluated
    OP_CONVERT, // to the result's type; to an integer it truncates and saturates, and NaN gives 0

    // Any type.
    OP_ADD,
    OP_MULTIPLY,
    OP_MIN, // passes NaN on
    OP_MAX, // passes NaN on
    OP_POWER,
    OP_LESS, // the three comparisons give an integer
    OP_LESS_EQUAL,
    OP_EQUAL,

    // Integers. Dividing by 0 gives 0, and shifting by 64 or more gives 0.
    OP_FLOOR_DIVIDE,
    OP_MODULO, // takes the divisor's sign
    OP_AND,
    OP_OR,
    OP_XOR,
    OP_SHIFT_LEFT,
    OP_SHIFT_RIGHT, // fills with zeros

    // Floats.
    OP_SUBTRACT,
    OP_DIVIDE,
    OP_REMAINDER, // takes the dividend's sign
    OP_NEGATE,
    OP_ABS,
    OP_FLOOR,
    OP_CEIL,
    OP_ROUND, // ties to even
    OP_SQRT,
    OP_EXP,
    OP_EXPM1,
    OP_LOG,
    OP_LOG1P,
    OP_SIGMOID,
    OP_TANH,
    OP_ERF,
    OP_SIN,
    OP_COS,
    OP_TAN,
    OP_ASIN,
    OP_ACOS,
    OP_ATAN,
    OP_SINH,
    OP_COSH,
    OP_ASINH,
    OP_ACOSH,
    OP_ATANH,
    OP_ROUND_TO_FLOAT16, // what an element of that type would hold
    OP_ROUND_TO_BFLOAT16,
    OPERATION_COUNT
} Operation;

// In lower case. For a function of math.h, that function's name.
const char *operation_name(Operation op);
// The number of arguments of OP_SELECT and every operation after it; 0 for those before.
int operation_arity(Operation op);
bool operation_is_reduction(Operation op);
bool operation_rounds_to_16_bits(Operation op);
// The operation that joins two parts of a reduction.
Operation reduction_step(Operation reduction);
// Whether an operation with an arity is defined for a last argument of this type.
bool operation_accepts(Operation op, ValueType argument_type);

// What every operation with an arity means. `argument_type` is that of the last argument.
Value operation_apply(Operation op, ValueType result_type, ValueType argument_type,
                      const Value *arguments);

ValueType value_type_of(thimble_type element_type);
Value value_load(thimble_type element_type, const void *elements, int64_t offset);
// `value` has the type value_type_of(element_type).
void value_store(thimble_type element_type, void *elements, int64_t offset, Value value);

#endif
