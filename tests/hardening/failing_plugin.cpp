// Stands between the host and a real plugin, with copies of its tables whose slots can be made to fail.
#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <stdexcept>
#include <string_view>
#include <tuple>
#include <utility>

#include "tenon/abi/devices.h"
#include "tenon/abi/passes.h"
#include "tests/hardening/failures.hpp"
#include "tests/loader/relay.hpp"

namespace tenon::testing {
namespace {

tenon_status planted_failure(tenon_error* error) { return error->report(error, TENON_FAILED, "a planted failure"); }

/// A C function cannot hold another, so each one of a signature gets a stand-in from a fixed set.
template <typename... Arguments>
class StandIns {
 public:
  using Slot = tenon_status (*)(Arguments...);

  static Slot of(Slot real) {
    const auto is_for_it = [real](Slot known) { return known == real || known == nullptr; };
    const auto index = static_cast<std::size_t>(std::ranges::find_if(reals_, is_for_it) - reals_.begin());
    reals_.at(index) = real;
    return all(std::make_index_sequence<count>())[index];
  }

 private:
  static constexpr std::size_t count = 8;

  template <std::size_t index>
  static tenon_status call(Arguments... arguments) {
    return plugin_calls.is_due() ? planted_failure(std::get<tenon_error*&>(std::tie(arguments...)))
                                 : reals_[index](arguments...);
  }

  template <std::size_t... indices>
  static std::array<Slot, count> all(std::index_sequence<indices...> /*sequence*/) {
    return {call<indices>...};
  }

  static inline std::array<Slot, count> reals_{};
};

template <typename... Arguments>
void make_failing(tenon_status (*&slot)(Arguments...)) {
  slot = slot != nullptr ? StandIns<Arguments...>::of(slot) : nullptr;
}

/// For each slot that makes an object for the host, and each that frees one.
constinit std::atomic<std::int64_t> live_objects = 0;

template <int change, typename Result, typename... Arguments>
void make_counted(Result (*&slot)(Arguments...)) {
  static Result (*real)(Arguments...) = nullptr;
  real = slot;
  slot = [](Arguments... arguments) {
    if constexpr (change < 0) {
      --live_objects;
      real(arguments...);
    } else {
      const tenon_status status = real(arguments...);
      live_objects += status == TENON_OK ? 1 : 0;
      return status;
    }
  };
}

/// For a wait, which ends its work whatever it then reports.
template <typename... Arguments>
void make_failing_afterwards(tenon_status (*&slot)(Arguments...)) {
  static tenon_status (*real)(Arguments...) = nullptr;
  real = slot;
  slot = [](Arguments... arguments) {
    const tenon_status status = real(arguments...);
    return plugin_calls.is_due() ? planted_failure(std::get<tenon_error*&>(std::tie(arguments...))) : status;
  };
}

tenon_kernel failing(tenon_kernel kernel) {
  make_failing(kernel.supports);
  make_failing(kernel.create);
  make_failing(kernel.prepare);
  make_failing(kernel.run);
  return kernel;
}

tenon_memory_api failing(tenon_memory_api memory) {
  make_counted<1>(memory.allocate);
  make_counted<-1>(memory.free);
  make_failing(memory.allocate);
  make_failing(memory.upload);
  make_failing(memory.download);
  make_failing(memory.copy);
  return memory;
}

tenon_streams_api failing(tenon_streams_api streams) {
  make_counted<1>(streams.create_stream);
  make_counted<1>(streams.create_event);
  make_counted<-1>(streams.destroy_stream);
  make_counted<-1>(streams.destroy_event);
  make_failing(streams.create_stream);
  make_failing(streams.create_event);
  make_failing(streams.record_event);
  make_failing(streams.queue_wait);
  make_failing_afterwards(streams.wait_for_stream);
  make_failing_afterwards(streams.wait_for_event);
  return streams;
}

tenon_capture_api failing(tenon_capture_api capture) {
  make_counted<1>(capture.end);
  make_counted<-1>(capture.destroy);
  static tenon_capture_api real;
  real = capture;
  // A capture that fails to end is over all the same.
  capture.end = [](void* backend, tenon_stream* stream, tenon_recording** recording, tenon_error* error) {
    const tenon_status status = real.end(backend, stream, recording, error);
    if (status != TENON_OK || !plugin_calls.is_due()) {
      return status;
    }
    real.destroy(backend, *recording);
    return planted_failure(error);
  };
  make_failing(capture.begin);
  make_failing(capture.replay);
  return capture;
}

/// A pass can fail, and so can the kernels of its fusions.
tenon_pass failing(tenon_pass pass) {
  static decltype(pass.run) real_run = nullptr;
  static const tenon_graph_api* real_api = nullptr;
  real_run = pass.run;
  pass.run = [](void* user, void* backend, tenon_graph* graph, tenon_error* pass_error) {
    tenon_graph_api api = *graph->api;
    api.fuse = [](tenon_graph* fused, const tenon_fusion* fusion, tenon_error* error) {
      const tenon_kernel kernel = failing(*fusion->kernel);
      tenon_fusion copy = *fusion;
      copy.kernel = &kernel;
      return real_api->fuse(fused, &copy, error);
    };
    real_api = std::exchange(graph->api, &api);
    const tenon_status status = real_run(user, backend, graph, pass_error);
    graph->api = real_api;
    return status;
  };
  make_failing(pass.run);
  return pass;
}

tenon_passes failing(tenon_passes list) {
  static std::array<tenon_pass, 16> passes;
  static std::array<const tenon_pass*, 16> pointers;
  for (std::size_t index = 0; index < list.count; ++index) {
    passes.at(index) = failing(*list.passes[index]);
    pointers.at(index) = &passes[index];
  }
  list.passes = pointers.data();
  return list;
}

template <typename Table>
const void* failing_extension(const void* real) {
  static Table copy;
  copy = failing(*static_cast<const Table*>(real));
  return &copy;
}

tenon_backend failing(tenon_backend backend) {
  static decltype(backend.extension) real_extension = nullptr;
  real_extension = backend.extension;
  backend.extension = [](void* instance, const char* name, std::uint32_t version) {
    const std::array<std::pair<std::string_view, const void* (*)(const void*)>, 4> kinds{{
        {TENON_MEMORY_EXTENSION, failing_extension<tenon_memory_api>},
        {TENON_STREAMS_EXTENSION, failing_extension<tenon_streams_api>},
        {TENON_CAPTURE_EXTENSION, failing_extension<tenon_capture_api>},
        {TENON_PASSES_EXTENSION, failing_extension<tenon_passes>},
    }};
    const void* const real = real_extension(instance, name, version);
    const auto* const kind = std::ranges::find(kinds, name, [](const auto& row) { return row.first; });
    return real != nullptr && kind != kinds.end() ? kind->second(real) : real;
  };
  make_failing(backend.start);
  return backend;
}

tenon_definition failing(tenon_definition definition) {
  make_failing(definition.validate);
  make_failing(definition.infer);
  make_failing(definition.decompose);
  return definition;
}

struct FailingRegistry : tenon_registry {
  explicit FailingRegistry(tenon_registry* real_registry) : tenon_registry(*real_registry), real(real_registry) {
    add_definition = pass_on<&tenon_registry::add_definition>;
    add_kernel = pass_on<&tenon_registry::add_kernel>;
    set_backend = pass_on<&tenon_registry::set_backend>;
  }

  template <auto slot, typename Table>
  static tenon_status pass_on(tenon_registry* registry, const Table* table, tenon_error* error) {
    tenon_registry* const host_registry = static_cast<FailingRegistry*>(registry)->real;
    const Table copy = failing(*table);
    return (host_registry->*slot)(host_registry, &copy, error);
  }

  tenon_registry* real;
};

}  // namespace

std::string failing_plugin(const std::filesystem::path& file, const std::string& name) {
  void* const library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    throw std::runtime_error("cannot open " + file.string());
  }
  const auto entry = reinterpret_cast<decltype(&tenon_plugin_entry)>(dlsym(library, "tenon_plugin_entry"));
  return relay(name, [entry](tenon_handshake* handshake, tenon_error* entry_error) {
    static const tenon_plugin* real = nullptr;
    static tenon_plugin copy;
    const tenon_status status = entry(handshake, entry_error);
    real = std::exchange(handshake->plugin, &copy);
    copy = *real;
    copy.init = [](const tenon_host* host, tenon_registry* registry, tenon_error* error) {
      FailingRegistry between(registry);
      return real->init(host, &between, error);
    };
    make_failing(copy.init);
    return status;
  });
}

std::int64_t live_device_objects() { return live_objects; }

}  // namespace tenon::testing
