// Every flag: its spelling, its help, and how its value is read.
#ifndef THIMBLE_CLI_ARGUMENTS_FLAGS_H
#define THIMBLE_CLI_ARGUMENTS_FLAGS_H

#include "arguments/options.h"

typedef enum FlagGroup {
    GROUP_COMMAND,
    GROUP_BUILD, // wrong usage with an engine
    GROUP_PICTURE,
    GROUP_GENERAL,
    GROUP_COUNT
} FlagGroup;

typedef struct Flag {
    const char *name;
    const char *value_name; // NULL for a switch
    FlagGroup group;
    unsigned commands;
    const char *help;
    // The message of a failure follows the flag and its value.
    thimble_status (*parse)(Options *options, char *value, thimble_error *error);
    const char *option;   // the libraries' name for it; without `parse`, the flag sets that
    const char *mention;  // how to write that name in a message, if not as `name`
    bool turns_off;       // a switch that clears its option
    size_t switch_offset; // of the bool in Options that any other switch sets
    const char *short_name;
} Flag;

enum {
    MAX_FLAGS = 64
};

extern const Flag FLAGS[];
extern const int FLAG_COUNT;

// `word` may go on with "=VALUE". NULL if it is no flag.
const Flag *find_flag(const char *word);

#endif
