// Turning a network's layers into the nodes of one graph: either its draft, which only gives
// shapes, or the graph that is built.
#ifndef THIMBLE_COMPAT_TENSORRT_NETWORK_TRANSLATION_H
#define THIMBLE_COMPAT_TENSORRT_NETWORK_TRANSLATION_H

#include "compat/tensorrt/network/network.h"

typedef struct PartState {
    GraphValue *value; // of a tensor; or of a layer, what its loop or conditional gives it
    const char *name;  // that is kept for a tensor

    // Of a layer.
    bool is_done;
    const thimble_error *failure;
    int visit;          // the walk that last came to it
    bool is_on_path;    // of that walk
    PartList enclosing; // the loops and conditionals that it is inside
    bool is_open;       // a loop or a conditional whose body is being made
} PartState;

typedef struct Translation {
    Work *work;
    const thimble_trt_network *network;
    thimble_graph *graph; // that new nodes go to, which may be a subgraph
    bool is_draft;
    int batch_axes;    // 1 if the batch is implicit. That axis is 1 in what does not depend on it
    int64_t max_batch; // of that axis
    LIST(PartState *) states;
    PartList done; // in order
    Table names;
    int name_count;
    int visit;
} Translation;

// It lasts as long as `work`.
Translation *start_translation(Work *work, const thimble_trt_network *network);
PartState *state_of_part(Translation *translation, const NetworkPart *part);
// `wish`, or that with a number if it is taken.
const char *take_name(Translation *translation, const char *wish);

// These layers and all that they need, in running order, without those that are done.
PartList layers_in_order(Translation *translation, PartList roots);
// Its inputs have been.
void translate_layer(Translation *translation, NetworkPart *layer);
// Finds what each of them, which are in running order, is inside.
void find_enclosures(Translation *translation, PartList layers);
// Translates those of these layers, and of what they need, that are inside nothing closed.
void translate_open_layers(Translation *translation, PartList roots);
// Fails if it was not translated, being inside something closed.
GraphValue *value_of_tensor(Translation *translation, const NetworkPart *tensor);

// Between these two, layers inside the loop or conditional can be translated, once the layers by
// which values enter it are bound. The second takes what the first returns, and forgets them all.
int open_body(Translation *translation, const NetworkPart *owner);
void bind_entry(Translation *translation, NetworkPart *layer, GraphValue *value);
void close_body(Translation *translation, const NetworkPart *owner, int mark);

#endif
