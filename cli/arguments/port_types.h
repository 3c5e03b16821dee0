// --io-type: an engine whose inputs or outputs have other types than its model's.
#ifndef THIMBLE_CLI_ARGUMENTS_PORT_TYPES_H
#define THIMBLE_CLI_ARGUMENTS_PORT_TYPES_H

#include "arguments/options.h"

// Gives the model the types that an engine was built with.
thimble_status adopt_port_types(const thimble_engine *engine, thimble_builder *builder,
                                thimble_error *error);

#endif
