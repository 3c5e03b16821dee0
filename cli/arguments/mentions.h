// The libraries name an option as `precision=fp16`. This program's user has to type a flag.
#ifndef THIMBLE_CLI_ARGUMENTS_MENTIONS_H
#define THIMBLE_CLI_ARGUMENTS_MENTIONS_H

#include "base/status.h"

typedef struct Reworded {
    char text[sizeof(((thimble_error *)0)->message)];
} Reworded;

Reworded with_flags(const char *message);

#endif
