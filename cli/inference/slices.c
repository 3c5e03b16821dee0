#include "inference/slices.h"

#include "arguments/shapes.h"
#include "files/host_tensor.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

enum {
    MOST_SLICES = 1 << 20, // a longer axis is a flattened tensor, and has no channels
    FEW_ELEMENTS = 4
};

// Over the elements that are finite on both sides.
typedef struct Sums {
    double count;
    double zeros; // in the reference
    // Of squares.
    double reference;
    double other;
    double gap;
    double gap_squared;
} Sums;

typedef struct SliceSums {
    Sums engine;
    double noise; // the largest gap that rounding alone has made
} SliceSums;

bool slices_open(JudgedSlices *slices, const thimble_tensor *reference, double largest) {
    *slices = (JudgedSlices){*reference, largest > 0 ? largest : 1};
    for (int axis = 0; axis < reference->shape.rank; axis++) {
        int64_t extent = reference->shape.dims[axis];
        if (extent > 1 && extent <= MOST_SLICES) {
            slices->sums[axis] = calloc((size_t)extent, sizeof(SliceSums));
            if (!slices->sums[axis]) {
                return false;
            }
        }
    }
    return true;
}

void slices_close(JudgedSlices *slices) {
    for (int axis = 0; axis < THIMBLE_MAX_RANK; axis++) {
        free(slices->sums[axis]);
    }
}

static void add_element(Sums *sums, double got, double expected) {
    double gap = (got - expected) * (got - expected);
    sums->count++;
    sums->zeros += expected == 0;
    sums->reference += expected * expected;
    sums->other += got * got;
    sums->gap += gap;
    sums->gap_squared += gap * gap;
}

static void sum_slices(const JudgedSlices *slices, const thimble_tensor *other, bool is_noise) {
    const thimble_shape *shape = &slices->reference.shape;
    int64_t elements = shape_elements(shape);
    int64_t run = elements; // of consecutive elements in one slice
    for (int axis = 0; axis < shape->rank && elements > 0; axis++) {
        int64_t extent = shape->dims[axis];
        run /= extent;
        for (int64_t index = 0; slices->sums[axis] && index < extent; index++) {
            Sums sums = {0};
            for (int64_t start = index * run; start < elements; start += extent * run) {
                for (int64_t i = start; i < start + run; i++) {
                    double got = tensor_value(other, (size_t)i);
                    double expected = tensor_value(&slices->reference, (size_t)i);
                    if (isfinite(got) && isfinite(expected)) {
                        add_element(&sums, got / slices->unit, expected / slices->unit);
                    }
                }
            }
            SliceSums *slice = &slices->sums[axis][index];
            if (is_noise) {
                slice->noise = fmax(slice->noise, sums.gap);
            } else {
                slice->engine = sums;
            }
        }
    }
}

void slices_compare(JudgedSlices *slices, const thimble_tensor *actual) {
    sum_slices(slices, actual, false);
}

void slices_add_noise(JudgedSlices *slices, const thimble_tensor *rounded) {
    sum_slices(slices, rounded, true);
}

// The error that rounding may explain in a slice, if `carriers` elements have most of it.
static double excusable_gap(const SliceSums *slice, double carriers) {
    const Sums *sums = &slice->engine;
    double noise = sqrt(slice->noise);
    bool is_dense = sums->count - sums->zeros >= 2 * FEW_ELEMENTS;
    bool has_vanished = sums->other < 0x1p-8 * sums->reference;
    if (is_dense && has_vanished && slice->noise < sums->reference / 4) {
        return 0;
    }
    // A few samples of noise may miss the few elements that are just short of a Relu's threshold.
    if (2 * sums->zeros >= sums->count && carriers < FEW_ELEMENTS) {
        return INFINITY;
    }
    return noise * (3 + 9 / sqrt(carriers));
}

// `typical` is the root mean square of the whole reference; that and `resolution` are in its units.
static JudgedSlice judge(const SliceSums *slice, double tolerance, double typical,
                         double resolution) {
    const Sums *sums = &slice->engine;
    double carriers = sums->gap_squared > 0 ? sums->gap * sums->gap / sums->gap_squared : 1;
    // The fewer the elements, the further their error may be from the mean by chance.
    double limit = tolerance * (2 + 4 / sqrt(carriers));
    double width = sqrt(sums->count);
    double excused =
        excusable_gap(slice, carriers) + width * (resolution + 2 * FLT_EPSILON * typical);
    // Noise excuses no error that would be too much for the tensor's other slices.
    double own = sqrt(sums->reference);
    double allowed = fmax(limit * own, fmin(excused, limit * fmax(width * typical, 1)));
    double gap = sqrt(sums->gap);
    // A slice that is mostly noise has no scale of its own.
    double scale = gap > allowed && own > 0 ? own : allowed / limit;
    return (JudgedSlice){.error = gap > 0 ? gap / scale : 0,
                         .tolerance = gap > 0 ? allowed / scale : limit,
                         .is_noise = 4 * slice->noise >= sums->gap};
}

JudgedSlice worst_slice(const JudgedSlices *slices, double tolerance, double resolution) {
    JudgedSlice worst = {.axis = -1};
    const thimble_shape *shape = &slices->reference.shape;
    for (int axis = 0; axis < shape->rank; axis++) {
        const SliceSums *all = slices->sums[axis];
        int64_t extent = all ? shape->dims[axis] : 0;
        double squares = 0;
        double count = 0;
        for (int64_t index = 0; index < extent; index++) {
            squares += all[index].engine.reference;
            count += all[index].engine.count;
        }
        for (int64_t index = 0; index < extent && count > 0; index++) {
            JudgedSlice slice =
                judge(&all[index], tolerance, sqrt(squares / count), resolution / slices->unit);
            if (worst.axis < 0 || slice.error / slice.tolerance > worst.error / worst.tolerance) {
                worst = slice;
                worst.axis = axis;
                worst.index = index;
            }
        }
    }
    return worst;
}
