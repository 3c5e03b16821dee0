// The operator table. Each file of ops/ holds one family: its functions, and a row for each
// operator and each meaning that it has had. docs/operators.md is printed from the rows.
#ifndef THIMBLE_BUILDER_ONNX_OPERATORS_H
#define THIMBLE_BUILDER_ONNX_OPERATORS_H

#include "builder/onnx/model.h"

typedef struct Call Call;

enum {
    OLDEST_OPSET = 7, // older ones work where an operator has not changed since
    NEWEST_OPSET = 29
};

typedef struct Operator {
    const char *name;
    int64_t since; // the row holds from this opset until a later row takes over
    void (*lower)(Call *call);
    // A word for each input: any, number, float, integer or bool for a tensor; sequence; or value
    // for anything. Capitalised ones must all have
    // the same type. "?" marks an optional input, and "*" any number of them.
    const char *inputs;
    const char *attributes; // any other is refused
    int variant;            // tells apart operators that share a function
    const char *limits;     // for the documentation
} Operator;

typedef struct OperatorFamily {
    const char *title;
    const Operator *rows; // those of one operator are together, oldest first
    size_t row_count;
    bool ignores_domain; // as TensorRT does when it looks for a plugin
} OperatorFamily;

// Ends with NULL.
extern const OperatorFamily *const OPERATOR_FAMILIES[];

// The row that gives an operator's meaning in an opset, or NULL.
const Operator *find_operator(const char *name, int64_t opset);
// The name of a node's row: its operator's, after its domain if that is not the standard one.
const char *operator_name(Work *work, const OnnxNode *node);

bool operator_has_attribute(const Operator *op, const char *wanted);
// Fails unless the call has the inputs and attributes that its row allows.
void check_signature(const Call *call);

#endif
