#include "base/text.h"
#include "builder/onnx/call.h"
#include "builder/onnx/values/compound.h"

#include <string.h>

#define FAMILIES(X)                                                                                \
    X(ARITHMETIC_OPERATORS)                                                                        \
    X(ACTIVATION_OPERATORS)                                                                        \
    X(CONSTANT_OPERATORS)                                                                          \
    X(SHAPE_OPERATORS)                                                                             \
    X(SLICE_OPERATORS)                                                                             \
    X(GATHER_OPERATORS)                                                                            \
    X(SCATTER_OPERATORS)                                                                           \
    X(REDUCTION_OPERATORS)                                                                         \
    X(NORMALIZATION_OPERATORS)                                                                     \
    X(MATRIX_OPERATORS)                                                                            \
    X(CONVOLUTION_OPERATORS)                                                                       \
    X(POOLING_OPERATORS)                                                                           \
    X(RESIZE_OPERATORS)                                                                            \
    X(SAMPLING_OPERATORS)                                                                          \
    X(ATTENTION_OPERATORS)                                                                         \
    X(RECURRENT_OPERATORS)                                                                         \
    X(SELECTION_OPERATORS)                                                                         \
    X(SEQUENCE_OPERATORS)                                                                          \
    X(CONTROL_OPERATORS)                                                                           \
    X(QUANTIZATION_OPERATORS)                                                                      \
    X(PACKED_CODE_OPERATORS)                                                                       \
    X(RANDOM_OPERATORS)                                                                            \
    X(SIGNAL_OPERATORS)                                                                            \
    X(LAYER_OPERATORS)                                                                             \
    X(LOSS_OPERATORS)                                                                              \
    X(ORT_ATTENTION_OPERATORS)                                                                     \
    X(ORT_BLOCK_OPERATORS)                                                                         \
    X(ORT_DECODER_OPERATORS)                                                                       \
    X(ORT_EARLY_OPERATORS)                                                                         \
    X(ORT_FUSED_OPERATORS)                                                                         \
    X(ORT_NORMALIZATION_OPERATORS)                                                                 \
    X(ORT_QUANTIZED_OPERATORS)                                                                     \
    X(PLUGIN_DETECTION_OPERATORS)                                                                  \
    X(PLUGIN_LAYER_OPERATORS)

#define DECLARE(family) extern const OperatorFamily family;
FAMILIES(DECLARE)

#define POINT_TO(family) &(family),
const OperatorFamily *const OPERATOR_FAMILIES[] = {FAMILIES(POINT_TO) NULL};

const Operator *find_operator(const char *name, int64_t opset) {
    const Operator *newest = NULL;
    for (const OperatorFamily *const *family = OPERATOR_FAMILIES; *family && !newest; family++) {
        for (size_t i = 0; i < (*family)->row_count; i++) {
            const Operator *row = &(*family)->rows[i];
            if (row->since <= opset && strcmp(row->name, name) == 0) {
                newest = row;
            }
        }
    }
    return newest;
}

static bool is_in_any_domain(const char *name) {
    for (const OperatorFamily *const *family = OPERATOR_FAMILIES; *family; family++) {
        for (size_t i = 0; (*family)->ignores_domain && i < (*family)->row_count; i++) {
            if (strcmp((*family)->rows[i].name, name) == 0) {
                return true;
            }
        }
    }
    return false;
}

const char *operator_name(Work *work, const OnnxNode *node) {
    return node->domain[0] && !is_in_any_domain(node->op_type)
               ? work_format(work, "%s.%s", node->domain, node->op_type)
               : node->op_type;
}

// ---- Signatures ----

// One word of Operator.inputs.
typedef struct Parameter {
    char kind; // the word's first letter, in lower case
    bool shares_type;
    bool is_optional;
    bool repeats;
} Parameter;

// Returns what follows the first word.
static const char *skip_word(const char *words) {
    words += strcspn(words, " ");
    return *words ? words + 1 : words;
}

static Parameter parse_parameter(const char *word) {
    char last = word[strcspn(word, " ") - 1];
    return (Parameter){.kind = lower_case(word[0]),
                       .shares_type = word[0] != lower_case(word[0]),
                       .is_optional = last == '?',
                       .repeats = last == '*'};
}

// What a parameter needs, or NULL if `type` will do.
static const char *unmet_need(const Parameter *parameter, thimble_type type) {
    bool is_bool = type == THIMBLE_BOOL;
    switch (parameter->kind) {
    case 'n':
        return is_bool ? "a numeric type" : NULL;
    case 'f':
        return type_is_float(type) ? NULL : "a float type";
    case 'i':
        return type_is_float(type) || is_bool ? "an integer type" : NULL;
    case 'b':
        return is_bool ? NULL : "the type bool";
    default:
        return NULL;
    }
}

static void check_input(const Call *call, int index, const Parameter *parameter,
                        const Tensor **first_shared) {
    const Tensor *input = call_input(call, index);
    if (!input) {
        if (!parameter->is_optional) {
            call_fail(call, "input %d is missing", index);
        }
        return;
    }
    bool needs_sequence = parameter->kind == 's';
    if (parameter->kind != 'v' &&
        (needs_sequence ? !value_is(input, COMPOUND_SEQUENCE) : input->compound != NULL)) {
        call_fail(call, "input %d is %s, but must be a %s", index, describe_value(input),
                  needs_sequence ? "sequence" : "tensor");
    }
    const char *need = unmet_need(parameter, input->type);
    if (need) {
        call_fail(call, "input %d is %s, but must have %s", index, type_name(input->type), need);
    }
    if (parameter->shares_type && !*first_shared) {
        *first_shared = input;
    }
    if (parameter->shares_type && input->type != (*first_shared)->type) {
        call_fail(call, "input %d is %s, but an earlier one is %s; add a Cast", index,
                  type_name(input->type), type_name((*first_shared)->type));
    }
}

static void check_inputs(const Call *call) {
    const Tensor *first_shared = NULL;
    int index = 0;
    for (const char *word = call->op->inputs; *word; word = skip_word(word)) {
        Parameter parameter = parse_parameter(word);
        int end = parameter.repeats ? call->input_count : index + 1;
        for (; index < end; index++) {
            check_input(call, index, &parameter, &first_shared);
        }
    }
    for (int extra = index; extra < call->input_count; extra++) {
        if (call->inputs[extra]) {
            call_fail(call, "it has %d inputs, but takes at most %d", call->input_count, index);
        }
    }
}

bool operator_has_attribute(const Operator *op, const char *wanted) {
    size_t length = strlen(wanted);
    for (const char *word = op->attributes; word && *word; word = skip_word(word)) {
        if (strcspn(word, " ") == length && strncmp(word, wanted, length) == 0) {
            return true;
        }
    }
    return false;
}

void check_signature(const Call *call) {
    check_inputs(call);
    for (int i = 0; i < call->attributes.count; i++) {
        const char *name = call->attributes.items[i].name;
        if (!operator_has_attribute(call->op, name)) {
            call_refuse(call, "the attribute \"%s\" is not supported", name);
        }
    }
}
