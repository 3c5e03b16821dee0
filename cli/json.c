#include "json.h"

#include "text.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

static void print_quoted(const char *text) {
    putchar('"');
    for (const unsigned char *next = (const unsigned char *)text; *next;) {
        int length = utf8_length(next);
        if (length == 0) {
            fputs("\\ufffd", stdout);
        } else if (*next == '"' || *next == '\\') {
            printf("\\%c", *next);
        } else if (*next < ' ') {
            printf("\\u%04x", *next);
        } else {
            fwrite(next, 1, (size_t)length, stdout);
        }
        next += length ? length : 1;
    }
    putchar('"');
}

static void start_line(const Json *json) {
    printf("\n%*s", 2 * json->depth, "");
}

static void start_value(Json *json, const char *key) {
    if (json->needs_comma) {
        putchar(',');
    }
    if (json->depth > 0) {
        start_line(json);
    }
    if (key) {
        print_quoted(key);
        fputs(": ", stdout);
    }
    json->needs_comma = true;
}

static void open_bracket(Json *json, const char *key, char bracket) {
    start_value(json, key);
    putchar(bracket);
    json->depth++;
    json->needs_comma = false;
}

static void close_bracket(Json *json, char bracket) {
    json->depth--;
    if (json->needs_comma) {
        start_line(json);
    }
    putchar(bracket);
    json->needs_comma = true;
    if (json->depth == 0) {
        putchar('\n');
    }
}

void json_open_object(Json *json, const char *key) {
    open_bracket(json, key, '{');
}

void json_close_object(Json *json) {
    close_bracket(json, '}');
}

void json_open_array(Json *json, const char *key) {
    open_bracket(json, key, '[');
}

void json_close_array(Json *json) {
    close_bracket(json, ']');
}

void json_string(Json *json, const char *key, const char *text) {
    start_value(json, key);
    if (text) {
        print_quoted(text);
    } else {
        fputs("null", stdout);
    }
}

static void print_count(int64_t count) {
    if (count == THIMBLE_UNKNOWN) {
        fputs("null", stdout);
    } else {
        printf("%" PRId64, count);
    }
}

void json_count(Json *json, const char *key, int64_t count) {
    start_value(json, key);
    print_count(count);
}

void json_number(Json *json, const char *key, double number) {
    start_value(json, key);
    if (isfinite(number)) {
        printf("%.9g", number);
    } else {
        fputs("null", stdout);
    }
}

void json_bool(Json *json, const char *key, bool value) {
    start_value(json, key);
    fputs(value ? "true" : "false", stdout);
}

void json_shape(Json *json, const char *key, const thimble_shape *shape) {
    start_value(json, key);
    putchar('[');
    for (int axis = 0; axis < shape->rank; axis++) {
        fputs(axis ? ", " : "", stdout);
        print_count(shape->dims[axis]);
    }
    putchar(']');
}
