#include "core/execute/platform.hpp"

#include "core/execute/kernel_call.hpp"

namespace tenon {
namespace {

const Plugins& started(Plugins& plugins) {
  plugins.load_configured();
  plugins.start_backends();
  return plugins;
}

}  // namespace

std::vector<HostExtension> host_extensions() {
  return {{TENON_LAYOUTS_EXTENSION, TENON_LAYOUTS_VERSION, &layouts_extension()},
          {TENON_STRINGS_EXTENSION, TENON_STRINGS_VERSION, &strings_extension()}};
}

Platform::Platform(Config settings)
    : config(std::move(settings)),
      host(config.threads, config.log_level, host_extensions()),
      plugins(host, config),
      policy(config, started(plugins), host),
      host_policy(policy.on_host()),
      switches(config, plugins.backends()) {}

}  // namespace tenon
