#include "floor.h"

#include "base/status.h"

#include <math.h>

// Multiply-adds of one multiprocessor in a clock, on its fastest unit for the type.
static const struct {
    int architecture;
    int fp32;
    int fp16;
} RATES[] = {
    {50, 128, 128}, {52, 128, 128}, {53, 128, 256},  {60, 64, 128},   {61, 128, 128},
    {62, 128, 256}, {70, 64, 512},  {72, 64, 512},   {75, 64, 512},   {80, 64, 1024},
    {86, 128, 512}, {89, 128, 512}, {87, 128, 1024}, {90, 128, 2048},
};

PeakRates peak_rates(const thimble_gpu_info *gpu, thimble_precision precision) {
    PeakRates rates = {.bytes = (double)gpu->memory_bytes_per_second};
    for (size_t i = 0; i < COUNT_OF(RATES); i++) {
        if (RATES[i].architecture == gpu->architecture) {
            int products = precision == THIMBLE_PRECISION_FP16 ? RATES[i].fp16 : RATES[i].fp32;
            rates.operations = 2.0 * products * gpu->multiprocessors * (double)gpu->clock_hertz;
        }
    }
    return rates;
}

double floor_milliseconds(PeakRates rates, const thimble_step_info *step) {
    if (rates.bytes <= 0 || rates.operations <= 0 || step->least_bytes == THIMBLE_UNKNOWN) {
        return NAN;
    }
    double moving = (double)step->least_bytes / rates.bytes;
    return 1000 * fmax(moving, (double)step->operations / rates.operations);
}
