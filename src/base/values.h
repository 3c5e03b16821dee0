// Numbers, switches and byte counts as people write them. None follows the locale, which
// is the application's.
#ifndef THIMBLE_BASE_VALUES_H
#define THIMBLE_BASE_VALUES_H

#include <thimble/text.h>

enum {
    MIB = 1 << 20,
    SMALLEST_BUDGET = -1 // THIMBLE_BUDGET_MIN
};

// Digits alone.
bool count_parse(const char *text, int least, int most, int *count);
// "1", "0", "true" or "false", in any case.
bool switch_parse(const char *text, bool *is_on);

// See thimble_size_from_text.
bool size_parse(const char *text, int64_t *bytes);
// The same, but 0 for a count such as SIZE_MAX, by which other engines mean that there is no limit.
bool limit_parse(const char *text, int64_t *bytes);
// A size above 0, or "min" for SMALLEST_BUDGET.
bool budget_parse(const char *text, int64_t *budget);

// Returned by value, so that a call can stand among the arguments of printf.
typedef struct SizeText {
    char text[THIMBLE_SIZE_TEXT_CAPACITY];
} SizeText;

// Such as "12.5 MiB"; THIMBLE_UNKNOWN is "no bound".
SizeText size_text(int64_t bytes);
// Such as "12.6MiB", for a size that may be given back as a budget.
SizeText size_text_rounded_up(int64_t bytes);

#endif
