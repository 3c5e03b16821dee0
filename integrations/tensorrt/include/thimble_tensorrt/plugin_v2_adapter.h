// An IPluginV2 of any kind, as the library calls it.
#ifndef THIMBLE_TENSORRT_PLUGIN_V2_ADAPTER_H
#define THIMBLE_TENSORRT_PLUGIN_V2_ADAPTER_H

#include "plugin_adapter.h"
#include "plugin_v2.h"

#include <algorithm>

namespace thimble_tensorrt {

inline nvinfer1::PluginVersion kind_of(const nvinfer1::IPluginV2 &plugin) {
    return static_cast<nvinfer1::PluginVersion>(plugin.getTensorRTVersion() >> 24);
}

class V2Adapter : public PluginAdapter<V2Adapter> {
  public:
    explicit V2Adapter(nvinfer1::IPluginV2 *owned) : plugin(owned), kind_(kind_of(*owned)) {
        identity = {plugin->getPluginType(), plugin->getPluginVersion(), nullptr};
        output_count = plugin->getNbOutputs();
        has_batch_ = !dynamic();
    }
    ~V2Adapter() {
        if (resources_) {
            extended()->detachFromContext();
        }
        if (is_initialized_) {
            plugin->terminate();
        }
        plugin->destroy();
    }

    const char *output_shapes(thimble_plugin_node *node, const thimble_plugin_port *inputs,
                              int count, int /*shape_count*/) {
        if (!dynamic()) {
            return batched_shapes(node, inputs, count);
        }
        nvinfer1::IExprBuilder builder(node);
        const std::vector<nvinfer1::DimsExprs> given = builder.read(inputs, count);
        const char *reason = nullptr;
        for (int i = 0; !reason && i < output_count; i++) {
            reason =
                builder.write(i, dynamic()->getOutputDimensions(i, given.data(), count, builder));
        }
        return reason;
    }
    bool output_types(const PluginTensors &tensors, nvinfer1::DataType *types) {
        for (int i = 0; i < output_count; i++) {
            types[i] = extended()
                           ? extended()->getOutputDataType(i, tensors.types.data(), tensors.inputs)
                           : tensors.types[0];
        }
        return true;
    }
    bool takes(const PluginTensors &tensors, int port) {
        const nvinfer1::PluginTensorDesc *all = tensors.largest.data();
        if (dynamic()) {
            return dynamic()->supportsFormatCombination(port, all, tensors.inputs, tensors.outputs);
        }
        if (with_formats()) {
            return with_formats()->supportsFormatCombination(port, all, tensors.inputs,
                                                             tensors.outputs);
        }
        // The oldest kinds have one type for all their floats.
        if (port >= tensors.inputs || !is_float(tensors.types[port])) {
            return true;
        }
        return *std::find_if(tensors.types.begin(), tensors.types.end(), is_float) ==
                   tensors.types[port] &&
               plugin->supportsFormat(tensors.types[port], nvinfer1::PluginFormat::kLINEAR);
    }
    const char *prepare(const PluginTensors &tensors, size_t &workspace) {
        configure_for(tensors);
        if (const char *reason = initialize()) {
            return reason;
        }
        const nvinfer1::PluginTensorDesc *in = tensors.largest.data();
        workspace = dynamic() ? dynamic()->getWorkspaceSize(in, tensors.inputs, in + tensors.inputs,
                                                            tensors.outputs)
                              : plugin->getWorkspaceSize(tensors.batch);
        size_t size = plugin->getSerializationSize();
        if (size > INT32_MAX) {
            return "it serializes to over 2 GiB";
        }
        bytes_.resize(size + 1);
        plugin->serialize(bytes_.data());
        state_.push_back({"", bytes_.data(), THIMBLE_TRT_FIELD_BYTES, static_cast<int>(size)});
        return nullptr;
    }
    const char *start_for_engine() {
        return initialize();
    }
    // A clone of an initialized plugin is initialized, and only the original is terminated.
    Self copy_for_context() {
        V2Adapter *copy = static_cast<V2Adapter *>(adopt(plugin->clone()));
        if (copy && copy->extended()) {
            copy->resources_.reset(new PluginResources);
            copy->extended()->attachToContext(nullptr, nullptr,
                                              copy->resources_->getGpuAllocator());
        }
        return copy;
    }
    // The other kinds were configured once, for the engine.
    const char *take_shapes() {
        if (dynamic()) {
            configure_for(now_);
        }
        return nullptr;
    }
    int run(void *const *inputs, void *const *outputs, void *workspace, cudaStream_t stream) {
        const nvinfer1::PluginTensorDesc *in = now_.largest.data();
        return dynamic()
                   ? dynamic()->enqueue(in, in + now_.inputs, inputs, outputs, workspace, stream)
                   : plugin->enqueue(now_.batch, inputs, outputs, workspace, stream);
    }

    nvinfer1::IPluginV2 *const plugin;

  private:
    using Kind = nvinfer1::PluginVersion;

    nvinfer1::IPluginV2Ext *extended() const {
        return kind_ == Kind::kV2 ? nullptr : static_cast<nvinfer1::IPluginV2Ext *>(plugin);
    }
    nvinfer1::IPluginV2IOExt *with_formats() const {
        return kind_ == Kind::kV2_IOEXT ? static_cast<nvinfer1::IPluginV2IOExt *>(plugin) : nullptr;
    }
    nvinfer1::IPluginV2DynamicExt *dynamic() const {
        return kind_ == Kind::kV2_DYNAMICEXT ? static_cast<nvinfer1::IPluginV2DynamicExt *>(plugin)
                                             : nullptr;
    }
    static bool is_float(nvinfer1::DataType type) {
        return type == nvinfer1::DataType::kFLOAT || type == nvinfer1::DataType::kHALF ||
               type == nvinfer1::DataType::kBF16;
    }

    const char *initialize() {
        is_initialized_ = plugin->initialize() == 0;
        return is_initialized_ ? nullptr : "its initialize failed";
    }

    const char *batched_shapes(thimble_plugin_node *node, const thimble_plugin_port *inputs,
                               int count) {
        std::vector<nvinfer1::Dims> given(static_cast<size_t>(count));
        bool is_fixed = count > 0;
        for (int i = 0; is_fixed && i < count; i++) {
            thimble_shape shape = {inputs[i].rank, {}};
            is_fixed = shape.rank > 0;
            for (int axis = 1; is_fixed && axis < shape.rank; axis++) {
                is_fixed = node->is_fixed(node, inputs[i].dims[axis], &shape.dims[axis]);
            }
            given[i] = PluginTensors::from_axis(shape, 1);
        }
        if (!is_fixed) {
            return "its inputs need a batch as their first axis, and only an IPluginV2DynamicExt "
                   "or "
                   "an IPluginV3 can have other axes that are dynamic";
        }
        for (int i = 1; i < count; i++) {
            node->require_equal(node, inputs[i].dims[0], inputs[0].dims[0], "the inputs' batches");
        }
        for (int i = 0; i < output_count; i++) {
            const nvinfer1::Dims dims = plugin->getOutputDimensions(i, given.data(), count);
            if (dims.nbDims < 0 || dims.nbDims >= THIMBLE_MAX_RANK) {
                return "it gave an output no valid number of dimensions";
            }
            node->outputs[i] = {{}, dims.nbDims + 1, {inputs[0].dims[0]}};
            for (int axis = 0; axis < dims.nbDims; axis++) {
                node->outputs[i].dims[axis + 1] = node->constant(node, dims.d[axis]);
            }
        }
        return nullptr;
    }

    void configure_for(const PluginTensors &tensors) {
        const int in = tensors.inputs;
        const int out = tensors.outputs;
        const nvinfer1::Dims *dims = tensors.dims.data();
        const nvinfer1::DataType *types = tensors.types.data();
        const nvinfer1::PluginFormat linear = nvinfer1::PluginFormat::kLINEAR;
        const bool broadcasts[THIMBLE_PLUGIN_MAX_INPUTS] = {};
        if (dynamic()) {
            dynamic()->configurePlugin(tensors.ranges.data(), in, tensors.ranges.data() + in, out);
        } else if (with_formats()) {
            with_formats()->configurePlugin(tensors.largest.data(), in, tensors.largest.data() + in,
                                            out);
        } else if (extended()) {
            extended()->configurePlugin(dims, in, dims + in, out, types, types + in, broadcasts,
                                        broadcasts, linear, tensors.batch);
        } else {
            plugin->configureWithFormat(dims, in, dims + in, out, types[0], linear, tensors.batch);
        }
    }

    const Kind kind_;
    bool is_initialized_ = false;
    std::vector<char> bytes_;
};

} // namespace thimble_tensorrt

#endif
