#include "base/values.h"

#include "base/text.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char DIGITS[] = "0123456789";

static bool is_all_digits(const char *text) {
    return text[0] && !text[strspn(text, DIGITS)];
}

bool count_parse(const char *text, int least, int most, int *count) {
    long long number = strtoll(text, NULL, 10);
    if (!is_all_digits(text) || number < least || number > most) {
        return false;
    }
    *count = (int)number;
    return true;
}

bool switch_parse(const char *text, bool *is_on) {
    *is_on = strcmp(text, "1") == 0 || equal_ignoring_case(text, "true");
    return *is_on || strcmp(text, "0") == 0 || equal_ignoring_case(text, "false");
}

// ---- Byte counts ----

// In whole numbers and tenths, since %f would follow the locale.
static SizeText write_size(int64_t bytes, bool rounds_up) {
    static const char *const UNITS[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    size_t last = rounds_up ? 2 : COUNT_OF(UNITS) - 1; // a tenth of a GiB is too much to add
    size_t unit = 0;
    double amount = (double)bytes;
    for (; amount >= 1024 && unit < last; unit++) {
        amount /= 1024;
    }
    int steps = unit >= (rounds_up ? 2 : 1) ? 10 : 1;
    int64_t count = llrint(rounds_up ? ceil(steps * amount) : steps * amount);
    const char tenth[] = {steps > 1 ? '.' : '\0', (char)('0' + count % steps), '\0'};
    SizeText result = {"no bound"};
    if (bytes >= 0) {
        snprintf(result.text, sizeof result.text, "%" PRId64 "%s%s%s", count / steps, tenth,
                 rounds_up ? "" : " ", UNITS[unit]);
    }
    return result;
}

SizeText size_text(int64_t bytes) {
    return write_size(bytes, false);
}

SizeText size_text_rounded_up(int64_t bytes) {
    return write_size(bytes, true);
}

// 0 if it is no unit.
static double unit_bytes(const char *unit) {
    static const char PREFIXES[] = "kmgt";
    if (!*unit || equal_ignoring_case(unit, "B")) {
        return 1;
    }
    for (int i = 0; PREFIXES[i]; i++) {
        if (lower_case(*unit) != PREFIXES[i]) {
            continue;
        }
        if (!unit[1] || equal_ignoring_case(unit + 1, "iB")) {
            return pow(1024, i + 1);
        }
        return equal_ignoring_case(unit + 1, "B") ? pow(1000, i + 1) : 0;
    }
    return 0;
}

// Returns what follows the number, or NULL if there is none. strtod would follow the locale.
static const char *read_decimal(const char *text, double *number) {
    size_t whole_digits = strspn(text, DIGITS);
    bool has_point = text[whole_digits] == '.';
    size_t decimals = has_point ? strspn(text + whole_digits + 1, DIGITS) : 0;
    const char *end = text + whole_digits + has_point + decimals;
    *number = 0;
    for (const char *digit = text; digit < end; digit++) {
        if (*digit != '.') {
            *number = 10 * *number + (*digit - '0');
        }
    }
    *number /= pow(10, (double)decimals);
    return whole_digits + decimals > 0 ? end : NULL;
}

bool size_parse(const char *text, int64_t *bytes) {
    const double largest = 0x1p53; // every count up to here is exact
    double amount = 0;
    const char *rest = read_decimal(text, &amount);
    if (!rest) {
        return false;
    }
    double unit = unit_bytes(rest + (*rest == ' '));
    bool is_in_range = amount * unit <= largest;
    if (unit == 0 || !is_in_range || (unit == 1 && amount != floor(amount))) {
        return false;
    }
    *bytes = llround(amount * unit);
    return true;
}

bool limit_parse(const char *text, int64_t *bytes) {
    *bytes = 0;
    return size_parse(text, bytes) || is_all_digits(text);
}

bool budget_parse(const char *text, int64_t *budget) {
    if (strcmp(text, "min") == 0) {
        *budget = SMALLEST_BUDGET;
        return true;
    }
    return size_parse(text, budget) && *budget > 0;
}
