// Every flag of trtexec 8.x, 10.x and 11.x, and what becomes of it.
#ifndef THIMBLE_TRTEXEC_SWITCHES_H
#define THIMBLE_TRTEXEC_SWITCHES_H

#include "settings.h"

typedef struct Switch Switch;

// `value` is NULL exactly if `value_name` is. The message of a failure follows the flag's name.
typedef thimble_status ParseSwitch(const Switch *flag, Settings *settings, char *value,
                                   thimble_error *error);

// A flag that Thimble acts on.
struct Switch {
    const char *name;
    const char *value_name;
    ParseSwitch *parse;
    size_t target; // for parsers that serve several flags: an offset in Settings, or a Role
    const char *help;
};

// Flags that Thimble does not act on, for one reason.
typedef struct ForeignSwitches {
    const char *names; // with spaces between
    bool is_refused;   // otherwise they are accepted with a notice
    const char *reason;
} ForeignSwitches;

// Both end with a zeroed row.
extern const Switch SWITCHES[];
extern const ForeignSwitches FOREIGN_SWITCHES[];

#endif
