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

ProxyMaker proxy_maker(const Platform& platform, Platform::Isolator isolator) {
  return isolator != nullptr ? ProxyMaker(std::bind_front(isolator, std::cref(platform))) : nullptr;
}

PlacementPolicy on_host_here(const PlacementPolicy& whole) {
  PlacementPolicy policy = whole.on_host();
  for (const Backend* backend : whole.backends()) {
    policy = backend->proxy != nullptr ? policy.without(*backend) : policy;
  }
  return policy;
}

}  // namespace

Platform::Platform(Config settings, Purpose purpose, Isolator isolator)
    : config(std::move(settings)),
      compile_cache(config.compile_cache, purpose == Purpose::compile),
      host(config.threads, config.log_level, host_extensions(compile_cache), config.log_callback),
      plugins(host, config, proxy_maker(*this, isolator)),
      policy(config, started(plugins), host),
      host_policy(on_host_here(policy)),
      switches(config, plugins.backends()),
      devices(policy),
      budget(config.limits.memory_bytes) {}

const PlacementPolicy& Platform::policy_without(const PlacementPolicy& whole, const Backend& backend) const {
  return *reduced_policies_.obtain({&whole, &backend},
                                   [&] { return std::make_shared<const PlacementPolicy>(whole.without(backend)); });
}

}  // namespace tenon
