#include "base/element.h"
#include "runtime/cpu/algorithms/algorithms.h"

#include <string.h>

void run_bit_cast(const AlgorithmRun *run) {
    size_t count = (size_t)run->arguments[BIT_CAST_COUNT].integer;
    memcpy(run->outputs->data, run->inputs->data, count * type_size(run->outputs->type));
}
