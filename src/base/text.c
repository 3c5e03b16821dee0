#include "base/text.h"

#include <string.h>

bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

char lower_case(char letter) {
    return (char)(letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter);
}

bool equal_ignoring_case(const char *a, const char *b) {
    for (; *a && lower_case(*a) == lower_case(*b); a++) {
        b++;
    }
    return !*a && !*b;
}

bool has_extension(const char *path, const char *extension) {
    size_t length = strlen(path);
    size_t extension_length = strlen(extension);
    return length >= extension_length &&
           equal_ignoring_case(path + length - extension_length, extension);
}

char *cut_at(char **rest, char separator) {
    char *start = *rest;
    char *end = start ? strchr(start, separator) : NULL;
    *rest = end ? end + 1 : NULL;
    if (end) {
        *end = '\0';
    }
    return start;
}

// ---- Patterns ----

// `set` is what follows the opening bracket, and `end` is the closing one.
static bool is_in_set(char letter, const char *set, const char *end) {
    bool is_negated = *set == '!' || *set == '^';
    bool is_listed = false;
    for (set += is_negated; set < end; set++) {
        bool is_range = set + 2 < end && set[1] == '-';
        is_listed |= letter >= set[0] && letter <= set[is_range ? 2 : 0];
        set += is_range ? 2 : 0;
    }
    return is_listed != is_negated;
}

// Returns the rest of the pattern if its first item, which is no star, matches the letter.
static const char *match_letter(char letter, const char *pattern) {
    const char *end = pattern[0] == '[' && pattern[1] ? strchr(pattern + 2, ']') : NULL;
    if (end) {
        return is_in_set(letter, pattern + 1, end) ? end + 1 : NULL;
    }
    if (pattern[0] == '\\' && pattern[1]) {
        return pattern[1] == letter ? pattern + 2 : NULL;
    }
    return pattern[0] == '?' || pattern[0] == letter ? pattern + 1 : NULL;
}

// Only the last star ever needs to take more, so nothing recurses.
bool matches_pattern(const char *text, const char *pattern) {
    const char *after_star = NULL;
    const char *star_end = NULL;
    while (*text) {
        if (*pattern == '*') {
            after_star = ++pattern;
            star_end = text;
            continue;
        }
        pattern = match_letter(*text++, pattern);
        if (!pattern && !after_star) {
            return false;
        }
        if (!pattern) {
            pattern = after_star;
            text = ++star_end;
        }
    }
    return pattern[strspn(pattern, "*")] == '\0';
}

// ---- Suggestions ----

enum {
    LONGEST_COMPARED = 63
};

static int least_of(int a, int b) {
    return a < b ? a : b;
}

// The letters that must be added, dropped, changed or swapped with a neighbour. Case is free.
static int edit_distance(const char *a, int a_length, const char *b, int b_length) {
    int distances[LONGEST_COMPARED + 1][LONGEST_COMPARED + 1];
    for (int i = 0; i <= a_length; i++) {
        for (int k = 0; k <= b_length; k++) {
            int least = i + k;
            if (i > 0 && k > 0) {
                bool differs = lower_case(a[i - 1]) != lower_case(b[k - 1]);
                least = least_of(distances[i - 1][k], distances[i][k - 1]) + 1;
                least = least_of(least, distances[i - 1][k - 1] + differs);
            }
            if (i > 1 && k > 1 && a[i - 1] == b[k - 2] && a[i - 2] == b[k - 1]) {
                least = least_of(least, distances[i - 2][k - 2] + 1);
            }
            distances[i][k] = least;
        }
    }
    return distances[a_length][b_length];
}

void suggestion_consider(Suggestion *suggestion, const char *name) {
    size_t typed_length = strlen(suggestion->typed);
    size_t length = strlen(name);
    if (typed_length > LONGEST_COMPARED || length > LONGEST_COMPARED) {
        return;
    }
    int distance = edit_distance(suggestion->typed, (int)typed_length, name, (int)length);
    // "input" for "input:0", or "--prec" for "--precision"
    bool is_cut_short = typed_length >= 4 && starts_with(name, suggestion->typed);
    bool is_close = is_cut_short || 3 * distance <= (int)length;
    if (is_close && (!suggestion->best || distance < suggestion->distance)) {
        suggestion->best = name;
        suggestion->distance = distance;
    }
}

void suggestion_append(const Suggestion *suggestion, thimble_error *error) {
    if (suggestion->best) {
        error_append(error, ". Did you mean \"%s\"?", suggestion->best);
    }
}
