#include "core/execute/platform.hpp"

#include "core/execute/completion.hpp"
#include "core/execute/kernel_call.hpp"
#include "core/loader/registration.hpp"

namespace tenon {
namespace {

const Plugins& started(Plugins& plugins) {
  plugins.start_backends();
  return plugins;
}

std::vector<HostExtension> host_extensions(const tenon_compiler_api& compiler) {
  return {{TENON_LAYOUTS_EXTENSION, TENON_LAYOUTS_VERSION, &layouts_extension()},
          {TENON_APPEND_EXTENSION, TENON_APPEND_VERSION, &append_extension()},
          {TENON_STRINGS_EXTENSION, TENON_STRINGS_VERSION, &strings_extension()},
          {TENON_GRADIENTS_EXTENSION, TENON_GRADIENTS_VERSION, &gradients_extension()},
          {TENON_SPARSE_EXTENSION, TENON_SPARSE_VERSION, &sparse_extension()},
          {TENON_COMPILER_EXTENSION, TENON_COMPILER_VERSION, &compiler},
          {TENON_REGIONS_EXTENSION, TENON_REGIONS_VERSION, &regions_extension()},
          {TENON_ASYNC_EXTENSION, TENON_ASYNC_VERSION, &async_extension()}};
}

}  // namespace

Platform::Platform(Config settings, Purpose purpose)
    : config(std::move(settings)),
      compile_cache(config.compile_cache, purpose == Purpose::compile),
      host(config.threads, config.log_level, host_extensions(compile_cache), config.log_callback),
      plugins(host, config),
      policy(config, started(plugins), host),
      host_policy(policy.on_host()),
      switches(config, plugins.backends()),
      devices(policy),
      budget(config.limits.memory_bytes) {}

}  // namespace tenon
