// The library's entry points, and the factory that they give to ONNX Runtime.
#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <memory>
#include <mutex>
#include <span>

#include "options.hpp"
#include "placeholders.hpp"
#include "provider.hpp"

namespace tenon::ort {
namespace {

class Factory : public OrtEpFactory {
 public:
  Factory() : OrtEpFactory{.ort_version_supported = ORT_API_VERSION} {
    describe();
    decline_device_memory();
    GetSupportedDevices = [](OrtEpFactory* self, const OrtHardwareDevice* const* hardware, std::size_t count,
                             OrtEpDevice** devices, std::size_t capacity, std::size_t* made) noexcept {
      return guarded([&] { *made = offer_host(self, {hardware, count}, {devices, capacity}); });
    };
    CreateEp = [](OrtEpFactory* self, const OrtHardwareDevice* const* /*hardware*/,
                  const OrtKeyValuePairs* const* /*metadata*/, std::size_t /*count*/, const OrtSessionOptions* options,
                  const OrtLogger* logger, OrtEp** provider) noexcept {
      return guarded([&] {
        const Config config = session_config(Ort::ConstSessionOptions(options), Ort::Logger(logger));
        *provider = std::make_unique<Provider>(config, Ort::Logger(logger), from(self).latest_).release();
      });
    };
    ReleaseEp = [](OrtEpFactory* /*self*/, OrtEp* provider) noexcept { delete static_cast<Provider*>(provider); };
    GetNumCustomOpDomains = [](OrtEpFactory* self, std::size_t* count) noexcept {
      return guarded([&] { *count = from(self).placeholders().domains().size(); });
    };
    GetCustomOpDomains = [](OrtEpFactory* self, OrtCustomOpDomain** domains, std::size_t count) noexcept {
      return guarded([&] {
        const std::vector<OrtCustomOpDomain*> own = from(self).placeholders().domains();
        if (own.size() != count) {
          throw Error(Status::failed, "the environment changed while the provider was being added");
        }
        std::ranges::copy(own, domains);
      });
    };
  }

 private:
  static Factory& from(OrtEpFactory* self) { return *static_cast<Factory*>(self); }

  void describe() {
    GetName = [](const OrtEpFactory* /*self*/) noexcept { return provider_name; };
    GetVendor = [](const OrtEpFactory* /*self*/) noexcept { return "Tenon"; };
    GetVendorId = [](const OrtEpFactory* /*self*/) noexcept { return std::uint32_t{0}; };
    GetVersion = [](const OrtEpFactory* /*self*/) noexcept { return TENON_VERSION; };
  }

  /// Tensors pass in host memory, and Tenon moves them to its backends' devices itself.
  void decline_device_memory() {
    CreateAllocator = [](OrtEpFactory* /*self*/, const OrtMemoryInfo* /*memory*/, const OrtKeyValuePairs* /*options*/,
                         OrtAllocator** allocator) noexcept -> OrtStatus* {
      *allocator = nullptr;
      return nullptr;
    };
    ReleaseAllocator = [](OrtEpFactory* /*self*/, OrtAllocator* /*allocator*/) noexcept {};
    CreateDataTransfer = [](OrtEpFactory* /*self*/, OrtDataTransferImpl** transfer) noexcept -> OrtStatus* {
      *transfer = nullptr;
      return nullptr;
    };
    IsStreamAware = [](const OrtEpFactory* /*self*/) noexcept { return false; };
  }

  static std::size_t offer_host(OrtEpFactory* self, std::span<const OrtHardwareDevice* const> hardware,
                                std::span<OrtEpDevice*> devices) {
    const auto host = std::ranges::find(hardware, OrtHardwareDeviceType_CPU, Ort::GetApi().HardwareDevice_Type);
    if (host == hardware.end() || devices.empty()) {
      return 0;
    }
    Ort::ThrowOnError(Ort::GetEpApi().CreateEpDevice(self, *host, nullptr, nullptr, devices.data()));
    return 1;
  }

  /// ONNX Runtime asks for these before it shows the provider's options, so they cover every plugin that could be
  /// named there. A session may use them for as long as the factory lives.
  const Placeholders& placeholders() {
    const Config config = ambient_config();
    const char* search_path = secure_getenv("TENON_PLUGIN_PATH");
    std::vector<std::string> sources{search_path != nullptr ? search_path : ""};
    sources.insert(sources.end(), config.plugin_path.begin(), config.plugin_path.end());
    sources.insert(sources.end(), config.plugins.begin(), config.plugins.end());
    sources.insert(sources.end(), config.backends.begin(), config.backends.end());

    const std::scoped_lock lock(mutex_);
    auto known = by_sources_.find(sources);
    if (known == by_sources_.end()) {
      known = by_sources_.try_emplace(sources, installed_operators(config)).first;
    }
    latest_ = &known->second;
    return known->second;
  }

  std::mutex mutex_;
  std::map<std::vector<std::string>, Placeholders> by_sources_;
  std::atomic<const Placeholders*> latest_ = nullptr;
};

/// Every release has the first version of the table.
OrtStatus* refuse_release(const OrtApiBase* base) {
  const std::string message = fmt::format("Tenon's provider needs ONNX Runtime 1.{} or later, and this is {}",
                                          ORT_API_VERSION, base->GetVersionString());
  return base->GetApi(1)->CreateStatus(ORT_FAIL, message.c_str());
}

}  // namespace
}  // namespace tenon::ort

// NOLINTBEGIN(readability-identifier-naming): ONNX Runtime looks these names up.
extern "C" __attribute__((visibility("default"))) OrtStatus* CreateEpFactories(
    const char* /*registered_name*/, const OrtApiBase* base, const OrtLogger* /*logger*/, OrtEpFactory** factories,
    std::size_t capacity, std::size_t* count) noexcept {
  const OrtApi* api = base->GetApi(ORT_API_VERSION);
  if (api == nullptr) {
    return tenon::ort::refuse_release(base);
  }
  Ort::InitApi(api);
  return tenon::ort::guarded([&] {
    *count = std::min<std::size_t>(capacity, 1);
    std::generate_n(factories, *count, [] { return std::make_unique<tenon::ort::Factory>().release(); });
  });
}

extern "C" __attribute__((visibility("default"))) OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) noexcept {
  delete static_cast<tenon::ort::Factory*>(factory);
  return nullptr;
}
// NOLINTEND(readability-identifier-naming)
