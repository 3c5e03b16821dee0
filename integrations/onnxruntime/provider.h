// The execution provider of one session.
#ifndef THIMBLE_ONNXRUNTIME_PROVIDER_H
#define THIMBLE_ONNXRUNTIME_PROVIDER_H

#include "settings.h"

thimble_status provider_create(const OrtSessionOptions *session, const OrtLogger *logger,
                               OrtEp **provider, thimble_error *error);
void provider_destroy(OrtEp *provider);

#endif
