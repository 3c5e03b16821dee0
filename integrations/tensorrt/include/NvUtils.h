// Where 8.x has helpers for the weights of its RNN layers.
#ifndef THIMBLE_NV_UTILS_H
#define THIMBLE_NV_UTILS_H

#include "NvInfer.h"

#endif
