// The commands. Each prints to standard output only once it can no longer fail, except that
// `verify` reports a mismatch and then fails.
#ifndef THIMBLE_CLI_COMMANDS_COMMANDS_H
#define THIMBLE_CLI_COMMANDS_COMMANDS_H

#include "arguments/options.h"

thimble_status command_build(const Options *options, thimble_error *error);
thimble_status command_run(const Options *options, thimble_error *error);
thimble_status command_inspect(const Options *options, thimble_error *error);
thimble_status command_bench(const Options *options, thimble_error *error);
thimble_status command_verify(const Options *options, thimble_error *error);
thimble_status command_doctor(const Options *options, thimble_error *error);
thimble_status command_path(const Options *options, thimble_error *error);

#endif
