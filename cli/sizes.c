#include "sizes.h"

#include "base/status.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

SizeText size_text(int64_t bytes) {
    static const char *const UNITS[] = {"KiB", "MiB", "GiB", "TiB"};
    SizeText result = {"no bound"};
    if (bytes >= 1024) {
        size_t unit = 0;
        double amount = (double)bytes / 1024;
        for (; amount >= 1024 && unit + 1 < COUNT_OF(UNITS); unit++) {
            amount /= 1024;
        }
        snprintf(result.text, sizeof result.text, "%.1f %s", amount, UNITS[unit]);
    } else if (bytes >= 0) {
        snprintf(result.text, sizeof result.text, "%" PRId64 " B", bytes);
    }
    return result;
}

// 0 if it is no unit.
static double unit_bytes(const char *unit) {
    static const char PREFIXES[] = "KMGT";
    if (!*unit || strcasecmp(unit, "B") == 0) {
        return 1;
    }
    for (int i = 0; PREFIXES[i]; i++) {
        if (strncasecmp(unit, &PREFIXES[i], 1) != 0) {
            continue;
        }
        if (!unit[1] || strcasecmp(unit + 1, "iB") == 0) {
            return pow(1024, i + 1);
        }
        return strcasecmp(unit + 1, "B") == 0 ? pow(1000, i + 1) : 0;
    }
    return 0;
}

bool size_parse(const char *text, int64_t *bytes) {
    const double largest = 0x1p53; // every count up to here is exact
    size_t digits = strspn(text, "0123456789.");
    char *end = NULL;
    double amount = strtod(text, &end);
    if (digits == 0 || end != text + digits) {
        return false;
    }
    double unit = unit_bytes(end + (*end == ' '));
    if (unit == 0 || amount * unit > largest || (unit == 1 && amount != floor(amount))) {
        return false;
    }
    *bytes = llround(amount * unit);
    return true;
}
