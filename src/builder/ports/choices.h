// The caller's choices about a model's inputs and outputs.
#ifndef THIMBLE_BUILDER_PORTS_CHOICES_H
#define THIMBLE_BUILDER_PORTS_CHOICES_H

#include "builder/ports/pixels.h"
#include "format/plan.h"

typedef enum InputSource {
    SOURCE_CALLER,
    SOURCE_STATE,
    SOURCE_ONES, // these two are worked out from a state's length; see state/positions.h
    SOURCE_POSITIONS,
    SOURCE_NONE // of an optional one that is always left out
} InputSource;

typedef struct StateChoice {
    thimble_shape shape; // with its capacity on `axis`
    int axis;
    int length;       // states that share this number are always equally long
    bool counts_rows; // a run adds to its length, whatever that was
    int64_t least_growth;
} StateChoice;

typedef struct InputChoice {
    const thimble_port *port;
    const thimble_shape *shape;               // if it is fixed
    const thimble_tensor *pinned;             // if it is a constant
    LIST(const thimble_shape_range *) ranges; // for each profile; NULL where that leaves it out
    LIST(const thimble_shape_range *) values; // likewise, where a profile gives its values instead
    const PixelInput *pixels;                 // if it has a format; `port` is then of the bytes
    thimble_type model_type;                  // which the type of `port` may differ from
    bool is_optional;                         // a run may leave it out; such inputs come last

    // Only in what settle_states gives.
    const char *output; // that follows it; without a state, the model leaves the input as it is
    InputSource source;
    const StateChoice *state;
} InputChoice;

typedef struct OutputType {
    const char *name;
    thimble_type type;
} OutputType;

typedef struct InputChoices {
    int count;
    InputChoice *inputs;
    int profile_count;                  // may be 0
    LIST(OutputType) output_types;      // those that the caller chose, each output once
    NameList kept_outputs;              // none means all
    const thimble_state_options *state; // or NULL
    SizeBoundList bounds;               // each name once
    bool is_for_gpu;                    // only in what settle_states gives
} InputChoices;

// Whether the caller has given it a shape or a profile.
bool input_has_shapes(const InputChoice *input);

// An engine needs every rank, so it does without an optional input that has none.
static inline bool input_lacks_rank(const InputChoice *input) {
    return input->is_optional && !input->pinned && input->port->shape.rank == THIMBLE_UNKNOWN &&
           !input_has_shapes(input);
}

// Whether the engine has it.
static inline bool input_is_port(const InputChoice *input) {
    return !input->pinned && input->source == SOURCE_CALLER && !input_lacks_rank(input);
}

// Whether each sample, and each run of the interpreter, has a tensor for it.
static inline bool input_is_given(const InputChoice *input) {
    return !input->pinned && !input->is_optional;
}

// With nothing chosen yet. They point to the ports.
InputChoices open_choices(Work *work, const thimble_port *ports, int count, int required_count);
// The same choices, for runs that leave out what they may.
const InputChoices *without_optional_inputs(Work *work, const InputChoices *choices);

// Each of these fails `work` with a message for the caller.
InputChoice *find_input_choice(Work *work, const InputChoices *choices, const char *name);
void check_shape_fits(Work *work, const thimble_port *port, const thimble_shape *shape);
void check_range_fits(Work *work, const thimble_port *port, const thimble_shape_range *range);

// Whether a profile's entry is the range of the input's values, and not of its shape.
bool range_gives_values(const InputChoice *input, const thimble_shape_range *range);
void check_values_fit(Work *work, const thimble_port *port, const thimble_shape_range *range);

#endif
