// Element types, and the 16-bit floats that C lacks.
#ifndef THIMBLE_BASE_ELEMENT_H
#define THIMBLE_BASE_ELEMENT_H

#include <thimble/runtime.h>

#define FLOAT16_MAX 65504.0
#define FLOAT16_LEAST_NORMAL 0x1p-14

// These two are behind thimble_type_size and thimble_type_name.
size_t type_size(thimble_type type);
const char *type_name(thimble_type type);
bool type_is_float(thimble_type type);

// Narrowing rounds to the nearest, ties to even.
float float16_to_float(uint16_t bits);
uint16_t float_to_float16(float value);
float bfloat16_to_float(uint16_t bits);
uint16_t float_to_bfloat16(float value);

#endif
