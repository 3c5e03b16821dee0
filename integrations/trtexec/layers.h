// Reports about layers, which here are an engine's steps.
#ifndef THIMBLE_TRTEXEC_LAYERS_H
#define THIMBLE_TRTEXEC_LAYERS_H

#include "session.h"

// --dumpLayerInfo and --exportLayerInfo.
thimble_status report_layers(const Session *session, thimble_error *error);
// --dumpProfile and --exportProfile. The context is ready to run.
thimble_status report_layer_times(const Session *session, thimble_context *context,
                                  thimble_error *error);

#endif
