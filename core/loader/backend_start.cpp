// A backend's settings, its `start`, and the checks on its extension tables.
#include "core/loader/backend_start.hpp"

#include <algorithm>
#include <charconv>
#include <string_view>
#include <utility>

#include "core/files/config_text.hpp"
#include "core/graph/suggestion.hpp"
#include "core/loader/abi_tables.hpp"
#include "shape_inference/fail.hpp"

namespace tenon {
namespace {

template <typename Table>
const Table* offered(const Backend& backend, const char* name, std::uint32_t version) {
  return static_cast<const Table*>(backend.extension(name, version));
}

void read_memory(Backend& backend) {
  const auto* table = offered<tenon_memory_api>(backend, TENON_MEMORY_EXTENSION, TENON_MEMORY_VERSION);
  if (backend.device_kind == "cpu") {
    if (table != nullptr) {
      invalid("it offers {}, so its kind of device cannot be \"cpu\"", TENON_MEMORY_EXTENSION);
    }
    return;
  }
  if (table == nullptr) {
    invalid("its devices are of kind \"{}\", so it must offer {}", backend.device_kind, TENON_MEMORY_EXTENSION);
  }
  const auto& api = backend.memory = copy_table("tenon_memory_api", table, &tenon_memory_api::copy);
  require_slots("tenon_memory_api", {{"device_count", api.device_count},
                                     {"allocate", api.allocate},
                                     {"free", api.free},
                                     {"upload", api.upload},
                                     {"download", api.download},
                                     {"copy", api.copy}});
}

void read_streams(Backend& backend) {
  const auto* table = offered<tenon_streams_api>(backend, TENON_STREAMS_EXTENSION, TENON_STREAMS_VERSION);
  if (table == nullptr) {
    return;
  }
  if (backend.is_on_host()) {
    invalid("it offers {} without {}", TENON_STREAMS_EXTENSION, TENON_MEMORY_EXTENSION);
  }
  const auto& api = backend.streams = copy_table("tenon_streams_api", table, &tenon_streams_api::wait_for_event);
  require_slots("tenon_streams_api", {{"create_stream", api.create_stream},
                                      {"destroy_stream", api.destroy_stream},
                                      {"native_stream", api.native_stream},
                                      {"wait_for_stream", api.wait_for_stream},
                                      {"create_event", api.create_event},
                                      {"destroy_event", api.destroy_event},
                                      {"record_event", api.record_event},
                                      {"queue_wait", api.queue_wait},
                                      {"wait_for_event", api.wait_for_event}});
}

void read_capture(Backend& backend) {
  const auto* table = offered<tenon_capture_api>(backend, TENON_CAPTURE_EXTENSION, TENON_CAPTURE_VERSION);
  if (table == nullptr) {
    return;
  }
  if (backend.streams.create_stream == nullptr) {
    invalid("it offers {} without {}", TENON_CAPTURE_EXTENSION, TENON_STREAMS_EXTENSION);
  }
  const auto& api = backend.capture = copy_table("tenon_capture_api", table, &tenon_capture_api::destroy);
  require_slots("tenon_capture_api",
                {{"begin", api.begin}, {"end", api.end}, {"replay", api.replay}, {"destroy", api.destroy}});
}

void read_interop(Backend& backend) {
  const auto* table = offered<tenon_interop_api>(backend, TENON_INTEROP_EXTENSION, TENON_INTEROP_VERSION);
  if (table == nullptr) {
    return;
  }
  if (backend.streams.create_stream == nullptr) {
    invalid("it offers {} without {}", TENON_INTEROP_EXTENSION, TENON_STREAMS_EXTENSION);
  }
  const auto& api = backend.interop = copy_table("tenon_interop_api", table, &tenon_interop_api::wait_for_device);
  require_slots("tenon_interop_api", {{"import_memory", api.import_memory},
                                      {"address_of", api.address_of},
                                      {"record_event", api.record_event},
                                      {"queue_wait", api.queue_wait},
                                      {"is_reached", api.is_reached},
                                      {"wait_for_device", api.wait_for_device}});
}

void read_passes(Backend& backend) {
  const auto* table = offered<tenon_passes>(backend, TENON_PASSES_EXTENSION, TENON_PASSES_VERSION);
  if (table == nullptr) {
    return;
  }
  const tenon_passes list = copy_table("tenon_passes", table, &tenon_passes::passes);
  for (const tenon_pass* entry : array_from_abi("tenon_passes", "passes", list.passes, list.count)) {
    const tenon_pass pass = copy_table("tenon_pass", entry, &tenon_pass::run);
    require_slots("tenon_pass", {{"name", pass.name}, {"run", pass.run}});
    backend.passes.push_back({fmt::format("{}.{}", backend.name, pass.name), pass});
  }
}

void check_device(const Backend& backend) {
  const std::uint32_t count = backend.is_on_host() ? 1 : backend.memory.device_count(backend.instance);
  if (count == 0) {
    unsupported("it finds no device");
  }
  if (backend.device >= count) {
    invalid("the config asks for device {}, but its devices are numbered from 0 to {}", backend.device, count - 1);
  }
}

}  // namespace

BackendSettings::BackendSettings(std::string backend, const Config& config)
    : tenon_settings{}, backend_(std::move(backend)) {
  size = sizeof(tenon_settings);
  get = [](tenon_settings* settings, const char* key) noexcept {
    auto& self = *static_cast<BackendSettings*>(settings);
    try {
      return self.read(text_from_abi(key));
    } catch (const std::bad_alloc&) {
      self.has_lost_a_key_ = true;
      return static_cast<const char*>(nullptr);
    }
  };
  for (const auto& [name, table] : config.backend_settings) {
    if (lower_case(name) != lower_case(backend_)) {
      continue;
    }
    for (const auto& [key, value] : table) {
      values_[lower_case(key)] = value;
    }
  }
  if (const auto shared = config.backend_settings.find(every_backend); shared != config.backend_settings.end()) {
    for (const auto& [key, value] : shared->second) {
      if (key != "precision") {
        invalid(R"(backend."{}" takes only precision, got "{}")", every_backend, key);
      }
      shared_precision_ = &value;
    }
  }
  if (const char* value = read("optional")) {
    const std::string_view text = value;
    if (text != "true" && text != "false") {
      invalid("backend.{}.optional must be true or false, got \"{}\"", backend_, text);
    }
    is_optional_ = text == "true";
  }
  if (const char* value = read("device")) {
    const std::string text = value;
    const char* last = text.data() + text.size();
    if (const auto [end, fault] = std::from_chars(text.data(), last, device_); fault != std::errc() || end != last) {
      invalid("backend.{}.device must be a number from 0 up, got \"{}\"", backend_, text);
    }
  }
}

const char* BackendSettings::read(const std::string& key) {
  const auto found = values_.find(asked_.emplace_back(lower_case(key)));
  if (shared_precision_ != nullptr && asked_.back() == "precision") {
    has_read_shared_precision_ = true;
    return shared_precision_->c_str();
  }
  return found != values_.end() ? found->second.c_str() : nullptr;
}

void BackendSettings::refuse_unknown_keys() const {
  for (const auto& [key, value] : values_) {
    if (std::ranges::find(asked_, key) == asked_.end()) {
      invalid(R"(backend "{}" has no setting "{}"{})", backend_, key, suggestion(key, asked_));
    }
  }
}

Backend start_backend(const PluginInfo& plugin, const tenon_backend& table, BackendSettings& settings,
                      const Host& host) {
  Backend backend{.name = plugin.name, .device_kind = plugin.device_kind, .device = settings.device(), .table = table};
  backend.is_optional = settings.is_optional();
  if (table.start != nullptr) {
    call_plugin([&](tenon_error* error) { return table.start(&host, &settings, &backend.instance, error); });
  }
  try {
    if (settings.has_lost_a_key()) {
      failed("out of memory");
    }
    read_memory(backend);
    read_streams(backend);
    read_capture(backend);
    read_interop(backend);
    read_passes(backend);
    check_device(backend);
  } catch (...) {
    stop_backend(backend);
    throw;
  }
  return backend;
}

void stop_backend(const Backend& backend) {
  if (backend.table.stop != nullptr && !backend.is_inherited()) {
    backend.table.stop(backend.instance);
  }
}

}  // namespace tenon
