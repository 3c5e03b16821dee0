// NVIDIA's standard plugins. Each is an operator of that name, whose attributes are its fields.
#include "compat/tensorrt/running/plugins/plugin.h"

#include <stdlib.h>
#include <string.h>

enum {
    MOST_FIELDS = 11
};

struct StandardPlugin {
    thimble_trt_creator creator; // first, so that its address leads back here
    int output_count;
    thimble_trt_field fields[MOST_FIELDS + 1];
};

// clang-format off
#define REAL(name) {name, NULL, THIMBLE_TRT_FIELD_FLOAT32, 1}
#define INTEGER(name) {name, NULL, THIMBLE_TRT_FIELD_INT32, 1}
// Programs give a bool or an int32 for these, whatever type they name, so one byte is read.
#define FLAG(name) {name, NULL, THIMBLE_TRT_FIELD_INT8, 1}
#define PLUGIN(name, outputs, ...) {{{name, "1", ""}}, outputs, {__VA_ARGS__}}
#define BATCHED_NMS(name)                                                                          \
    PLUGIN(name, 4, FLAG("shareLocation"), INTEGER("backgroundLabelId"), INTEGER("numClasses"),    \
           INTEGER("topK"), INTEGER("keepTopK"), REAL("scoreThreshold"), REAL("iouThreshold"),     \
           FLAG("isNormalized"), FLAG("clipBoxes"), INTEGER("scoreBits"), FLAG("caffeSemantics"))

static const StandardPlugin PLUGINS[] = {
    PLUGIN("EfficientNMS_TRT", 4, REAL("score_threshold"), REAL("iou_threshold"),
           INTEGER("max_output_boxes"), INTEGER("background_class"), FLAG("score_activation"),
           FLAG("class_agnostic"), INTEGER("box_coding")),
    PLUGIN("EfficientNMS_ONNX_TRT", 1, REAL("score_threshold"), REAL("iou_threshold"),
           INTEGER("max_output_boxes_per_class"), INTEGER("center_point_box")),
    BATCHED_NMS("BatchedNMS_TRT"),
    BATCHED_NMS("BatchedNMSDynamic_TRT"),
    PLUGIN("ROIAlign_TRT", 1, INTEGER("coordinate_transformation_mode"), INTEGER("mode"),
           INTEGER("output_height"), INTEGER("output_width"), INTEGER("sampling_ratio"),
           REAL("spatial_scale")),
    PLUGIN("InstanceNormalization_TRT", 1, REAL("epsilon"), REAL("scales"), REAL("bias"),
           INTEGER("relu"), REAL("alpha")),
    PLUGIN("GroupNormalizationPlugin", 1, REAL("eps"), INTEGER("num_groups")),
    PLUGIN("MultiscaleDeformableAttnPlugin_TRT", 1, {NULL}),
    PLUGIN("ModulatedDeformConv2d", 1, INTEGER("stride"), INTEGER("padding"), INTEGER("dilation"),
           INTEGER("group"), INTEGER("deformable_group")),
};
// clang-format on

const thimble_trt_creator *trt_standard_creator(int index) {
    return (size_t)index < COUNT_OF(PLUGINS) ? &PLUGINS[index].creator : NULL;
}

thimble_trt_fields trt_standard_fields(const thimble_trt_creator *creator) {
    thimble_trt_fields fields = {0, ((const StandardPlugin *)creator)->fields};
    while (fields.items[fields.count].name) {
        fields.count++;
    }
    return fields;
}

// As NVIDIA's creators do, it passes over a field that it does not know.
static thimble_status keep_field(thimble_trt_plugin *plugin, thimble_trt_field given,
                                 thimble_error *error) {
    const thimble_trt_field *declared = plugin->standard->fields;
    while (declared->name && (!given.name || strcmp(declared->name, given.name) != 0)) {
        declared++;
    }
    if (!declared->name || !given.data) {
        return THIMBLE_OK;
    }
    bool is_flag = declared->type == THIMBLE_TRT_FIELD_INT8;
    if (!is_flag && given.type == THIMBLE_TRT_FIELD_FLOAT64) {
        return FAIL(error, THIMBLE_ERROR_ARGUMENT, "the field \"%s\" of %s cannot be float64",
                    given.name, plugin->standard->creator.identity.name);
    }
    bool is_wide =
        declared->type == THIMBLE_TRT_FIELD_INT32 && given.type == THIMBLE_TRT_FIELD_INT64;
    given.type = is_wide ? given.type : declared->type;
    given.length = given.length > 1 && !is_flag ? given.length : 1;
    return fields_add(&plugin->fields, given, error);
}

static int64_t integer_at(const thimble_trt_field *field, int index) {
    if (field->type == THIMBLE_TRT_FIELD_INT8) {
        return *(const uint8_t *)field->data != 0;
    }
    return field->type == THIMBLE_TRT_FIELD_INT64 ? ((const int64_t *)field->data)[index]
                                                  : ((const int32_t *)field->data)[index];
}

thimble_status trt_make_standard(thimble_trt_plugin *plugin, const thimble_trt_creator *creator,
                                 thimble_trt_fields fields, thimble_error *error) {
    plugin->standard = (const StandardPlugin *)creator;
    size_t elements = 1;
    for (int i = 0; i < fields.count; i++) {
        TRY(keep_field(plugin, fields.items[i], error));
        elements += fields.items[i].length > 1 ? (size_t)fields.items[i].length : 1;
    }
    plugin->attributes = calloc((size_t)plugin->fields.count + 1, sizeof *plugin->attributes);
    plugin->integers = calloc(elements, sizeof *plugin->integers);
    if (!plugin->attributes || !plugin->integers) {
        return FAIL(error, THIMBLE_ERROR_MEMORY, "out of memory");
    }
    int64_t *next = plugin->integers;
    for (int i = 0; i < plugin->fields.count; i++) {
        const thimble_trt_field *field = &plugin->fields.items[i];
        bool is_real = field->type == THIMBLE_TRT_FIELD_FLOAT32;
        plugin->attributes[i] = (thimble_attribute){
            field->name, is_real ? THIMBLE_ATTRIBUTE_FLOATS : THIMBLE_ATTRIBUTE_INTS,
            .count = field->length, .reals = is_real ? field->data : NULL, .integers = next};
        for (int k = 0; !is_real && k < field->length; k++) {
            *next++ = integer_at(field, k);
        }
    }
    return THIMBLE_OK;
}

void trt_standard_node(const thimble_trt_plugin *plugin, thimble_node *node) {
    *node = (thimble_node){.op_type = plugin->standard->creator.identity.name,
                           .output_count = plugin->standard->output_count,
                           .attribute_count = plugin->fields.count,
                           .attributes = plugin->attributes};
}
