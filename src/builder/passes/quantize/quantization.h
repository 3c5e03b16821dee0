// Turning a float model into an 8-bit one: what a build asks for, and the passes that do it.
//
// They write the same quantisers and dequantisers that a quantised model has, so that from then on
// there is one path. They come after the fusion of epilogues, when it is known what is stored.
#ifndef THIMBLE_BUILDER_PASSES_QUANTIZE_QUANTIZATION_H
#define THIMBLE_BUILDER_PASSES_QUANTIZE_QUANTIZATION_H

#include "builder/plan/target.h"

// As in TensorRT: the largest magnitude that is not clipped, over 127.
typedef struct Scale {
    const char *tensor;
    float value;
} Scale;

// Start with `Scales scales = {.by_tensor = {work}}`.
typedef struct Scales {
    LIST(Scale *) list;
    Table by_tensor;
} Scales;

// A later scale for the same tensor replaces the earlier.
void scales_add(Scales *scales, const char *tensor, float value);
bool scales_have(const Scales *scales, const char *tensor);
// 0 if there is none, or the tensor is to stay float.
float scales_find(const Scales *scales, const char *tensor);

typedef struct Quantization {
    bool of_weights;
    bool prefers_4_bits; // for matmuls and tables
    bool of_activations;
    const Scales *scales; // NULL if the model has to bring its own
    bool is_reported;     // not in a budget's many attempts
} Quantization;

// A pass. It does nothing unless graph->quantization is set.
void quantize(Graph *graph, const Target *target);

// Its two halves.
void quantize_activations(Graph *graph, const Target *target);
void quantize_weights(Graph *graph);

#endif
