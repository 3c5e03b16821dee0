// 8.x's IRNNv2Layer: a stack of RNN, LSTM or GRU layers, with weights for each gate.
#include "compat/tensorrt/network/layers/families.h"

// TensorRT's RNNOperation and RNNGateType.
enum {
    RELU_CELL,
    TANH_CELL,
    LSTM_CELL,
    GRU_CELL
};

enum {
    INPUT_GATE,
    OUTPUT_GATE,
    FORGET_GATE,
    UPDATE_GATE,
    RESET_GATE,
    CELL_GATE,
    HIDDEN_GATE
};

enum {
    MOST_STACKED = 1024
};

// In ONNX's order.
static Numbers gates_of(int64_t cell) {
    if (cell == LSTM_CELL) {
        return NUMBERS(INPUT_GATE, OUTPUT_GATE, FORGET_GATE, CELL_GATE);
    }
    return cell == GRU_CELL ? NUMBERS(UPDATE_GATE, RESET_GATE, HIDDEN_GATE) : NUMBERS(INPUT_GATE);
}

// Those of each direction and gate of one level, for the input or for the state.
static GraphValue *stacked_gates(const LayerCall *call, const char *property, int level,
                                 bool is_for_input, Numbers shape) {
    const Numbers gates = gates_of(layer_integer(call, "operation"));
    int directions = 1 + (int)layer_integer(call, "direction");
    GraphValue *rows[2];
    for (int direction = 0; direction < directions; direction++) {
        GraphValue *parts[4];
        int index = level * directions + direction;
        for (int k = 0; k < gates.count; k++) {
            parts[k] =
                layer_weights(call, property,
                              THIMBLE_TRT_GATE_INDEX(index, (int)gates.at[k], is_for_input), shape);
            if (!parts[k]) {
                layer_fail(call, "it lacks the %s of gate %d in layer %d", property,
                           (int)gates.at[k], index);
            }
            parts[k] = cast_value(call, parts[k], type_of_value(call->inputs[0]));
        }
        rows[direction] = concatenate(call, 1, parts, gates.count);
    }
    return concatenate(call, 0, rows, directions);
}

static GraphValue *initial_state(const LayerCall *call, int input, int level) {
    int64_t directions = 1 + layer_integer(call, "direction");
    GraphValue *all = layer_input(call, input);
    return all ? NODE(call, "Slice", with_whole_batch(call, all),
                      vector_constant(call, NUMBERS(level * directions)),
                      vector_constant(call, NUMBERS((level + 1) * directions)),
                      vector_constant(call, NUMBERS(1)))
               : NULL;
}

static GraphValue *one_level(const LayerCall *call, GraphValue *x, int level) {
    static const char *const RELUS[] = {"Relu", "Relu"};
    int64_t cell = layer_integer(call, "operation");
    int64_t size = layer_integer(call, "hidden_size");
    int directions = 1 + (int)layer_integer(call, "direction");
    GraphValue *lengths = layer_input(call, 3);
    GraphValue *inputs[] = {
        x,
        stacked_gates(call, "gate_weights", level, true, NUMBERS(1, size, -1)),
        stacked_gates(call, "gate_weights", level, false, NUMBERS(1, size, size)),
        concatenate(call, 1,
                    VALUES(stacked_gates(call, "gate_bias", level, true, NUMBERS(1, size)),
                           stacked_gates(call, "gate_bias", level, false, NUMBERS(1, size)))),
        lengths ? reshape_value(call, with_whole_batch(call, lengths), NUMBERS(-1)) : NULL,
        initial_state(call, 1, level),
        initial_state(call, 2, level),
    };
    const char *op_type = cell == GRU_CELL ? "GRU" : "RNN";
    GraphValue *y =
        node_over(call, cell == LSTM_CELL ? "LSTM" : op_type, inputs, cell == LSTM_CELL ? 7 : 6);
    if (cell == GRU_CELL) {
        with_integer(y, "linear_before_reset", 1);
    } else if (cell == RELU_CELL) {
        with_attribute(y, (thimble_attribute){"activations", THIMBLE_ATTRIBUTE_STRINGS,
                                              .count = directions, .strings = RELUS});
    }
    with_text(y, "direction", directions == 2 ? "bidirectional" : "forward");
    return with_integer(with_integer(y, "hidden_size", size), "layout", 1);
}

static GraphValue *translate_rnn(LayerCall *call) {
    GraphValue *x = with_whole_batch(call, call->inputs[0]);
    int levels = (int)layer_integer(call, "layer_count");
    if (rank_of_value(x) != 3 || levels < 1 || layer_integer(call, "input_mode") != 0) {
        layer_fail(
            call, "it needs layers, an input of one batch of sequences, and the input mode LINEAR");
    }
    GraphValue **hidden = WORK_NEW(call->translation->work, GraphValue *, 2 * (size_t)levels);
    GraphValue **cells = hidden + levels;
    for (int level = 0; level < levels; level++) {
        GraphValue *y = one_level(call, x, level);
        hidden[level] = another_output(y);
        cells[level] =
            layer_integer(call, "operation") == LSTM_CELL ? another_output(y) : hidden[level];
        x = reshape_value(call, y, NUMBERS(0, 0, -1));
        add_to_graph(y);
    }
    call->outputs[1] = concatenate(call, 1, hidden, levels);
    call->outputs[2] = concatenate(call, 1, cells, levels);
    return x;
}

const LayerKind RECURRENT_LAYERS[] = {
    {THIMBLE_TRT_RNN_V2, "RNN", translate_rnn, 1, 4,
     PROPERTIES({"layer_count", PROPERTY_INTEGER, 1, MOST_STACKED}, {"hidden_size"}, {"max_length"},
                {"operation", PROPERTY_INTEGER, 0, 4}, {"direction", PROPERTY_INTEGER, 0, 2},
                {"input_mode", PROPERTY_INTEGER, 0, 2}, {"gate_weights", PROPERTY_WEIGHTS},
                {"gate_bias", PROPERTY_WEIGHTS}),
     .output_count = 3},
    {0},
};
