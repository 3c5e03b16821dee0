// Tells the guard what a command writes and reads, before its work starts.
#ifndef THIMBLE_CLI_INFERENCE_PROTECTION_H
#define THIMBLE_CLI_INFERENCE_PROTECTION_H

#include "arguments/options.h"
#include "base/guard.h"

// Every file that the command line names. `outputs` decide the names in --output-dir. The caller
// may check further inputs, and releases the guard even after a failure.
thimble_status guard_command(Guard *guard, const Options *options, const thimble_port *outputs,
                             int output_count, thimble_error *error);
// For a command that reads nothing else.
thimble_status check_command_files(const Options *options, const thimble_port *outputs,
                                   int output_count, thimble_error *error);
// The files that a model keeps its weights in.
thimble_status guard_check_weights(const Guard *guard, const thimble_builder *builder,
                                   thimble_error *error);

#endif
