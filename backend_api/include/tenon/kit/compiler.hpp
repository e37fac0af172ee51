// Compiling through the host's cache. See abi/compiler.h.
#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "tenon/abi/compiler.h"
#include "tenon/kit/call.hpp"

namespace tenon::kit {

struct Compiler {
  std::string variant;
  /// Needs no device. Empty in a build that only loads.
  std::function<std::vector<std::byte>()> compile;
  /// Calls `unsupported` if the blob does not fit. It is not called ahead of time.
  std::function<void(std::span<const std::byte>)> load;
};

/// Whether the runtime only fills the cache, and so needs no device.
inline bool is_ahead_of_time(Host host) {
  const void* table = host.raw()->extension(host.raw(), TENON_COMPILER_EXTENSION, TENON_COMPILER_VERSION);
  return table != nullptr && static_cast<const tenon_compiler_api*>(table)->is_ahead_of_time != 0;
}

namespace detail {

/// The ABI's table for a compiler that outlives it.
inline tenon_compiler compiler_table(Compiler& compiler) {
  const auto compile = [](void* user, tenon_blob_writer* writer, tenon_error* error) {
    return guard(error, [&] {
      const std::vector<std::byte> blob = static_cast<Compiler*>(user)->compile();
      check(writer->append(writer, blob.data(), blob.size(), error), error);
    });
  };
  const auto load = [](void* user, const void* blob, std::uint64_t bytes, tenon_error* error) {
    return guard(error, [&] { static_cast<Compiler*>(user)->load({static_cast<const std::byte*>(blob), bytes}); });
  };
  return {sizeof(tenon_compiler), compiler.variant.c_str(), &compiler, compiler.compile ? +compile : nullptr, load};
}

}  // namespace detail

/// Loads the cached blob for the node that is being prepared, or compiles one first.
inline void obtain_compiled(const Preparation& preparation, Compiler compiler) {
  const tenon_compiler table = detail::compiler_table(compiler);
  const auto& cache =
      preparation.host().extension<tenon_compiler_api>(TENON_COMPILER_EXTENSION, TENON_COMPILER_VERSION);
  check(cache.obtain(&cache, preparation.raw_preparation(), &table, preparation.raw_error()), preparation.raw_error());
}

}  // namespace tenon::kit
