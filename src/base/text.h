// Small questions about strings.
#ifndef THIMBLE_BASE_TEXT_H
#define THIMBLE_BASE_TEXT_H

#include "base/status.h"

bool starts_with(const char *text, const char *start);
// These two are for ASCII letters, whatever the locale: in a Turkish one, tolower('I') is not 'i'.
char lower_case(char letter);
bool equal_ignoring_case(const char *a, const char *b);
// Ignores case.
bool has_extension(const char *path, const char *extension);

// Ends `*rest` at its first `separator`, moves it past that or to NULL, and returns what came
// before. Returns NULL once `*rest` is.
char *cut_at(char **rest, char separator);

// As a shell would: * is any text, ? any letter, [a-z] and [!a-z] one of a set or outside it, and a
// backslash makes the next letter plain.
bool matches_pattern(const char *text, const char *pattern);

// Looks for what a mistyped name was meant to be. Start with `{typed}`.
typedef struct Suggestion {
    const char *typed;
    const char *best; // NULL while no name is close
    int distance;
} Suggestion;

void suggestion_consider(Suggestion *suggestion, const char *name);
// Ends a message with "Did you mean ...?", if a name was close.
void suggestion_append(const Suggestion *suggestion, thimble_error *error);

#endif
