// The started backend: its settings, and the parts that the plugin's other files add to it.
#pragma once

#include <atomic>
#include <chrono>
#include <memory>

#include "assembler.hpp"
#include "foo_driver.h"
#include "tenon/kit/registry.hpp"

namespace foo {

class Backend : public kit::Backend {
 public:
  Backend(kit::Host host, kit::Settings settings);

  static Backend& of(void* backend) { return *static_cast<Backend*>(static_cast<kit::Backend*>(backend)); }

  void count(std::uint64_t foo_counters::* counter) { ++std::atomic_ref(counters_.*counter); }

  std::uint32_t device_count;
  std::chrono::microseconds latency;
  bool in_half_precision;
  /// A blob fits only the revision of the chip that it was compiled for.
  std::int64_t chip;
  /// Off stands for a runtime that ships without the compiler.
  bool has_compiler;
  /// The most scratch memory that a compiled region may use.
  std::size_t on_chip_bytes;

 private:
  foo_counters counters_{};
};

/// In device.cpp: memory, streams and events, capture, and sharing with an app.
void add_device_extensions(Backend& backend);

/// In kernels.cpp.
void add_kernels(kit::Registry& registry);
/// Queues a routine on the call's operands.
void launch(const kit::Call& call, std::shared_ptr<const Routine> routine);
/// Queues the routine on each run. It asks the host for the routine's scratch memory.
std::unique_ptr<kit::Prepared> launcher(const kit::Preparation& preparation, Routine routine);
/// Has a convolution read and write images in FOO's layout.
void keep_channels_last(const kit::Preparation& preparation, Assembler& assembler);

/// In caches.cpp.
void add_cache_kernels(kit::Registry& registry);

/// In super_operators.cpp: the definitions of SuperFOO and SuperBAR, and the rewrite that makes them.
void define_super_operators(kit::Registry& registry);
void rewrite_to_super_operators(const kit::Graph& graph);

/// In fusions.cpp.
void fuse_conv_relu(const kit::Graph& graph, const Backend& backend);
void fuse_quantized_convs(const kit::Graph& graph);

/// In regions.cpp.
void claim_regions(const kit::Graph& graph, Backend& backend);

}  // namespace foo
