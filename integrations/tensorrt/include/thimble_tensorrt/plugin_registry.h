// IPluginRegistry: a view of the process's one registry, which is in libthimble.
#ifndef THIMBLE_TENSORRT_PLUGIN_REGISTRY_H
#define THIMBLE_TENSORRT_PLUGIN_REGISTRY_H

#include "plugin_v2_adapter.h"
#include "plugin_v3_adapter.h"
#include "standard_plugins.h"

namespace thimble_tensorrt {

inline bool is_v3(const nvinfer1::IPluginCreatorInterface &creator) {
    return std::strcmp(creator.getInterfaceInfo().kind, "PLUGIN CREATOR_V3ONE") == 0;
}

template <typename Creator> Creator &creator_of(void *user) {
    return *static_cast<Creator *>(static_cast<nvinfer1::IPluginCreatorInterface *>(user));
}

template <typename Creator>
thimble_trt_creator describe_creator(Creator &creator, const char *space) {
    thimble_trt_creator result = {};
    result.identity = {creator.getPluginName(), creator.getPluginVersion(), space};
    result.list_fields = [](void *user) {
        return for_library(creator_of<Creator>(user).getFieldNames());
    };
    result.user = static_cast<nvinfer1::IPluginCreatorInterface *>(&creator);
    return result;
}

inline thimble_trt_creator for_library(nvinfer1::IPluginCreator &creator, const char *space) {
    thimble_trt_creator result = describe_creator(creator, space);
    result.create = [](void *user, const char *layer, thimble_trt_fields fields, bool restores) {
        auto &own = creator_of<nvinfer1::IPluginCreator>(user);
        const nvinfer1::PluginFieldCollection given = to_collection(fields);
        if (!restores) {
            return V2Adapter::adopt(own.createPlugin(layer, &given));
        }
        bool is_whole = fields.count == 1 && fields.items->length >= 0;
        return V2Adapter::adopt(
            is_whole ? own.deserializePlugin(layer, fields.items->data,
                                             static_cast<size_t>(fields.items->length))
                     : nullptr);
    };
    return result;
}

inline thimble_trt_creator for_library(nvinfer1::IPluginCreatorV3One &creator, const char *space) {
    thimble_trt_creator result = describe_creator(creator, space);
    result.is_v3 = true;
    result.create = [](void *user, const char *layer, thimble_trt_fields fields, bool restores) {
        auto &own = creator_of<nvinfer1::IPluginCreatorV3One>(user);
        const nvinfer1::PluginFieldCollection given = to_collection(fields);
        return restores ? V3Adapter::restore(own, layer, fields)
                        : V3Adapter::adopt(
                              own.createPlugin(layer, &given, nvinfer1::TensorRTPhase::kBUILD));
    };
    return result;
}

// These two give a layer its own copy of the program's plugin.
inline thimble_status copy_plugin(nvinfer1::IPluginV2 *plugin, thimble_trt_plugin **copy,
                                  thimble_error *error) {
    if (kind_of(*plugin) == nvinfer1::PluginVersion::kTHIMBLE_STANDARD) {
        return thimble_trt_plugin_clone(static_cast<StandardPlugin *>(plugin)->core.get(), copy,
                                        error);
    }
    thimble_trt_object *object = V2Adapter::adopt(plugin->clone());
    if (object) {
        object->identity.space = plugin->getPluginNamespace(); // which many a clone() forgets
    }
    return thimble_trt_plugin_adopt(object, copy, error);
}

inline thimble_status copy_plugin(nvinfer1::IPluginV3 *plugin, thimble_trt_plugin **copy,
                                  thimble_error *error) {
    return thimble_trt_plugin_adopt(V3Adapter::adopt(plugin->clone()), copy, error);
}

} // namespace thimble_tensorrt

namespace nvinfer1 {

class IPluginRegistry {
  public:
    using PluginLibraryHandle = void *;

    // False if the name is taken, which TensorRT only logs too.
    bool registerCreator(IPluginCreatorInterface &creator, const AsciiChar *space) noexcept {
        using thimble_tensorrt::for_library;
        space = space ? space : "";
        bool is_v3 = thimble_tensorrt::is_v3(creator);
        const thimble_trt_creator calls =
            is_v3 ? for_library(static_cast<IPluginCreatorV3One &>(creator), space)
                  : for_library(static_cast<IPluginCreator &>(creator), space);
        bool is_registered = thimble_trt_register_creator(&calls, nullptr) == THIMBLE_OK;
        if (is_registered && !is_v3) {
            // The copy, since `space` may be the creator's own string.
            const thimble_trt_identity &own = calls.identity;
            static_cast<IPluginCreator &>(creator).setPluginNamespace(
                thimble_trt_find_creator(own.name, own.version, space)->identity.space);
        }
        return is_registered;
    }
    bool deregisterCreator(const IPluginCreatorInterface &creator) noexcept {
        return thimble_trt_unregister_creator(&creator);
    }

    IPluginCreatorInterface *getCreator(const AsciiChar *name, const AsciiChar *version,
                                        const AsciiChar *space = "") noexcept {
        return object_of(thimble_trt_find_creator(name, version, space));
    }
    IPluginCreator *getPluginCreator(const AsciiChar *name, const AsciiChar *version,
                                     const AsciiChar *space = "") noexcept {
        const thimble_trt_creator *found = thimble_trt_find_creator(name, version, space);
        return found && !found->is_v3 ? static_cast<IPluginCreator *>(object_of(found)) : nullptr;
    }

    // A list lasts until this thread asks for it again.
    IPluginCreatorInterface *const *getAllCreators(int32_t *count) const noexcept {
        return list<IPluginCreatorInterface>(true, count);
    }
    IPluginCreator *const *getPluginCreatorList(int32_t *count) const noexcept {
        return list<IPluginCreator>(false, count);
    }

    // The library stays loaded, and its creators registered.
    PluginLibraryHandle loadLibrary(const AsciiChar *path) noexcept {
        void *library = nullptr;
        thimble_trt_load_library(path, &library, nullptr);
        return library;
    }
    void deregisterLibrary(PluginLibraryHandle /*library*/) noexcept {
    }

  private:
    static IPluginCreatorInterface *object_of(const thimble_trt_creator *creator) {
        if (!creator || creator->user) {
            return static_cast<IPluginCreatorInterface *>(creator ? creator->user : nullptr);
        }
        return thimble_tensorrt::StandardCreator::of(creator);
    }

    template <typename Creator> static Creator *const *list(bool with_v3, int32_t *count) {
        static thread_local std::vector<Creator *> all;
        all.clear();
        for (int i = 0; const thimble_trt_creator *each = thimble_trt_creator_at(i); i++) {
            if (with_v3 || !each->is_v3) {
                all.push_back(static_cast<Creator *>(object_of(each)));
            }
        }
        if (count) {
            *count = static_cast<int32_t>(all.size());
        }
        return all.data();
    }
};

} // namespace nvinfer1

inline nvinfer1::IPluginRegistry *getPluginRegistry() noexcept {
    static nvinfer1::IPluginRegistry registry;
    return &registry;
}

namespace nvinfer1 {

template <typename Creator> class PluginRegistrar {
  public:
    PluginRegistrar() {
        getPluginRegistry()->registerCreator(creator_, "");
    }
    PluginRegistrar(const PluginRegistrar &) = delete;
    ~PluginRegistrar() {
        getPluginRegistry()->deregisterCreator(creator_);
    }

  private:
    Creator creator_{};
};

class ILoggerFinder {
  public:
    virtual ~ILoggerFinder() = default;
    virtual ILogger *findLogger() = 0;
};

} // namespace nvinfer1

// Does for thimble_trt_load_library what needs C++.
extern "C" THIMBLE_API inline void thimble_trt_register_listed(void (*list_creators)(),
                                                               void (*set_logger_finder)()) {
    using namespace nvinfer1;
    struct Silence : ILoggerFinder, ILogger {
        ILogger *findLogger() override {
            return this;
        }
        void log(Severity, const char *) noexcept override {
        }
    };
    static Silence silence;
    if (set_logger_finder) {
        reinterpret_cast<void (*)(ILoggerFinder *)>(set_logger_finder)(&silence);
    }
    int32_t count = 0;
    auto creators =
        reinterpret_cast<IPluginCreatorInterface *const *(*)(int32_t &)>(list_creators)(count);
    for (int32_t i = 0; i < count; i++) {
        getPluginRegistry()->registerCreator(
            *creators[i],
            thimble_tensorrt::is_v3(*creators[i])
                ? static_cast<IPluginCreatorV3One *>(creators[i])->getPluginNamespace()
                : static_cast<IPluginCreator *>(creators[i])->getPluginNamespace());
    }
}

#define REGISTER_TENSORRT_PLUGIN(name)                                                             \
    static nvinfer1::PluginRegistrar<name> pluginRegistrar##name {                                 \
    }

#endif
