#include "inference/checked_output.h"

#include "base/element.h"

#include <math.h>
#include <string.h>

bool check_output(CheckedOutput *output, const thimble_tensor *actual,
                  const thimble_tensor *reference) {
    output->is_in_model = true;
    output->difference = measure_difference(actual, reference);
    output->noise.is_comparable = true;
    output->worst.axis = -1;
    if (host_tensor_allocate(&output->reference, reference->type, &reference->shape, NULL) !=
        THIMBLE_OK) {
        return false;
    }
    memcpy(output->reference.data, reference->data,
           output->reference.elements * type_size(reference->type));
    if (!output->difference.is_comparable || !type_is_float(reference->type)) {
        return true;
    }
    const thimble_tensor kept = host_tensor_view(&output->reference);
    if (!slices_open(&output->slices, &kept, output->difference.largest)) {
        return false;
    }
    slices_compare(&output->slices, actual);
    output->worst = worst_slice(&output->slices, output->tolerance, output->resolution);
    return true;
}

void add_output_noise(CheckedOutput *output, const thimble_tensor *rounded) {
    const thimble_tensor reference = host_tensor_view(&output->reference);
    Difference moved = measure_difference(rounded, &reference);
    Difference *noise = &output->noise;
    noise->is_comparable &= moved.is_comparable;
    noise->error = fmax(noise->error, moved.error);
    noise->wrong_specials += moved.wrong_specials;
    if (moved.is_comparable && output->worst.axis >= 0) {
        slices_add_noise(&output->slices, rounded);
        output->worst = worst_slice(&output->slices, output->tolerance, output->resolution);
    }
}

void release_checked_output(CheckedOutput *output) {
    slices_close(&output->slices);
    host_tensor_release(&output->reference);
}

bool output_matches(const CheckedOutput *output) {
    return is_within(&output->difference, output->tolerance) &&
           output->worst.error <= output->worst.tolerance;
}

bool differs_by_noise(const CheckedOutput *output) {
    const Difference *difference = &output->difference;
    const Difference *noise = &output->noise;
    if (!difference->is_comparable || !noise->is_comparable) {
        return !noise->is_comparable;
    }
    if (difference->wrong_specials > 0) {
        return noise->wrong_specials > 0;
    }
    return difference->error > output->tolerance ? 2 * noise->error >= difference->error
                                                 : output->worst.is_noise;
}
