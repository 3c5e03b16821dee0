// Each file puts its own functions in the table.
#ifndef THIMBLE_LIBONNXRUNTIME_API_H
#define THIMBLE_LIBONNXRUNTIME_API_H

#include "status.h"

// Succeeds, whatever its arguments.
OrtStatus *do_nothing(void);
// For what steers only ONNX Runtime's own optimiser, arenas, threads or telemetry.
#define ACCEPT(name) (*(AnyFunction *)&api->name = (AnyFunction)do_nothing)

void give_allocator_calls(OrtApi *api);
void give_async_calls(OrtApi *api);
void give_binding_calls(OrtApi *api);
void give_device_calls(OrtApi *api);
void give_environment_calls(OrtApi *api);
void give_memory_info_calls(OrtApi *api);
void give_metadata_calls(OrtApi *api);
void give_pair_calls(OrtApi *api);
void give_provider_calls(OrtApi *api);
void give_run_calls(OrtApi *api);
void give_run_option_calls(OrtApi *api);
void give_session_calls(OrtApi *api);
void give_session_option_calls(OrtApi *api);
void give_status_calls(OrtApi *api);
void give_type_info_calls(OrtApi *api);
void give_value_calls(OrtApi *api);

#endif
