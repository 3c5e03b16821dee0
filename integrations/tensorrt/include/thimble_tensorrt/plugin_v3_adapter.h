// An IPluginV3, as the library calls it.
#ifndef THIMBLE_TENSORRT_PLUGIN_V3_ADAPTER_H
#define THIMBLE_TENSORRT_PLUGIN_V3_ADAPTER_H

#include "plugin_adapter.h"

namespace thimble_tensorrt {

class V3Adapter : public PluginAdapter<V3Adapter> {
  public:
    explicit V3Adapter(nvinfer1::IPluginV3 *owned) : plugin(owned) {
        if (auto *core = capability<nvinfer1::IPluginV3OneCore>(Capability::kCORE)) {
            identity = {core->getPluginName(), core->getPluginVersion(),
                        core->getPluginNamespace()};
        }
        output_count = building() ? building()->getNbOutputs() : 0;
    }

    // The last field of a state is the tactic.
    static Self restore(nvinfer1::IPluginCreatorV3One &creator, const char *layer,
                        thimble_trt_fields state) {
        const thimble_trt_field *tactic = state.count > 0 ? &state.items[--state.count] : nullptr;
        const nvinfer1::PluginFieldCollection fields = to_collection(state);
        Self made =
            tactic && tactic->type == THIMBLE_TRT_FIELD_INT32 && tactic->length == 1
                ? adopt(creator.createPlugin(layer, &fields, nvinfer1::TensorRTPhase::kRUNTIME))
                : nullptr;
        if (made) {
            static_cast<V3Adapter *>(made)->tactic_ = *static_cast<const int32_t *>(tactic->data);
        }
        return made;
    }

    const char *output_shapes(thimble_plugin_node *node, const thimble_plugin_port *inputs,
                              int count, int shape_count) {
        nvinfer1::IExprBuilder builder(node);
        const std::vector<nvinfer1::DimsExprs> given = builder.read(inputs, count + shape_count);
        std::vector<nvinfer1::DimsExprs> shapes(static_cast<size_t>(output_count));
        int result = building()->getOutputShapes(given.data(), count, given.data() + count,
                                                 shape_count, shapes.data(), output_count, builder);
        const char *reason = result == 0 ? nullptr : "its getOutputShapes failed";
        for (int i = 0; !reason && i < output_count; i++) {
            reason = is_aliased(i) ? "an output cannot share its input's memory"
                                   : builder.write(i, shapes[i]);
        }
        return reason;
    }
    bool output_types(const PluginTensors &tensors, nvinfer1::DataType *types) {
        return building()->getOutputDataTypes(types, output_count, tensors.types.data(),
                                              tensors.inputs) == 0;
    }
    bool takes(const PluginTensors &tensors, int port) {
        return building()->supportsFormatCombination(port, tensors.ranges.data(), tensors.inputs,
                                                     tensors.outputs);
    }
    const char *prepare(const PluginTensors &tensors, size_t &workspace) {
        const nvinfer1::DynamicPluginTensorDesc *in = tensors.ranges.data();
        const nvinfer1::DynamicPluginTensorDesc *out = in + tensors.inputs;
        if (!running() ||
            building()->configurePlugin(in, tensors.inputs, out, tensors.outputs) != 0) {
            return "its configurePlugin failed, or it has no runtime capability";
        }
        workspace = building()->getWorkspaceSize(in, tensors.inputs, out, tensors.outputs);
        int32_t count = building()->getNbTactics();
        std::vector<int32_t> tactics(count > 0 ? static_cast<size_t>(count) : 1);
        if (count > 0 && building()->getValidTactics(tactics.data(), count) != 0) {
            return "its getValidTactics failed";
        }
        tactic_ = tactics[0];
        const thimble_trt_fields own = for_library(running()->getFieldsToSerialize());
        state_.assign(own.items, own.items + own.count);
        state_.push_back({"", &tactic_, THIMBLE_TRT_FIELD_INT32, 1});
        return nullptr;
    }
    const char *start_for_engine() {
        return running() ? nullptr : "it has no runtime capability";
    }
    Self copy_for_context() {
        std::unique_ptr<PluginResources> resources(new PluginResources);
        nvinfer1::IPluginV3 *attached = running()->attachToContext(resources.get());
        std::unique_ptr<V3Adapter> copy(
            static_cast<V3Adapter *>(adopt(attached == plugin.get() ? plugin->clone() : attached)));
        if (!copy) {
            return nullptr;
        }
        copy->resources_ = std::move(resources);
        return copy->running() && copy->running()->setTactic(tactic_) == 0 ? copy.release()
                                                                           : nullptr;
    }
    const char *take_shapes() {
        const nvinfer1::PluginTensorDesc *in = now_.largest.data();
        return running()->onShapeChange(in, now_.inputs, in + now_.inputs, now_.outputs) == 0
                   ? nullptr
                   : "its onShapeChange failed";
    }
    int run(void *const *inputs, void *const *outputs, void *workspace, cudaStream_t stream) {
        const nvinfer1::PluginTensorDesc *in = now_.largest.data();
        return running()->enqueue(in, in + now_.inputs, inputs, outputs, workspace, stream);
    }

    const std::unique_ptr<nvinfer1::IPluginV3> plugin;

  private:
    using Capability = nvinfer1::PluginCapabilityType;

    template <typename Interface> Interface *capability(Capability type) {
        return static_cast<Interface *>(plugin->getCapabilityInterface(type));
    }
    nvinfer1::IPluginV3OneBuild *building() {
        return capability<nvinfer1::IPluginV3OneBuild>(Capability::kBUILD);
    }
    nvinfer1::IPluginV3OneRuntime *running() {
        return capability<nvinfer1::IPluginV3OneRuntime>(Capability::kRUNTIME);
    }
    bool is_aliased(int output) {
        return building()->getInterfaceInfo().major >= 2 &&
               static_cast<nvinfer1::IPluginV3OneBuildV2 *>(building())->getAliasedInput(output) >=
                   0;
    }

    int32_t tactic_ = 0;
};

} // namespace thimble_tensorrt

#endif
