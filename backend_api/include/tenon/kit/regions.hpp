// A graph compiler as a backend: it is asked about nodes, and handed regions. See abi/regions.h.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <utility>

#include "tenon/abi/regions.h"
#include "tenon/kit/backend.hpp"
#include "tenon/kit/compiler.hpp"

namespace tenon::kit {

/// A subclass is constructed from (Host, Settings), like any Backend.
class RegionBackend : public Backend {
 public:
  /// Makes a compiled region ready for one set of sizes, or calls `unsupported` to decline them.
  using Preparer = std::function<std::unique_ptr<Prepared>(const Preparation&)>;

  /// Its regions can be written in this ONNX opset; with 0, in none.
  explicit RegionBackend(std::int64_t opset, std::uint64_t kernel_flags = 0)
      : steps_{.supports = [this](Node node) { return refusal_of(node); },
               .create = [this](Node region, void* /*backend*/) { return std::make_unique<Region>(create(region)); },
               .flags = kernel_flags},
        kernel_(detail::kernel_table(steps_)),
        table_{sizeof(tenon_regions), opset, &kernel_} {
    add_extension(TENON_REGIONS_EXTENSION, TENON_REGIONS_VERSION, &table_);
  }

  /// Why a node cannot be in a region; empty if it can.
  virtual Refusal refusal_of(Node node) const = 0;
  /// Called once for each region, whose sizes may be open. After `unsupported`, its members run one by one.
  virtual Preparer create(Node region) const = 0;

 private:
  class Region final : public Kernel {
   public:
    explicit Region(Preparer preparer) : preparer_(std::move(preparer)) {}
    std::unique_ptr<Prepared> prepare(const Preparation& preparation) override { return preparer_(preparation); }

   private:
    Preparer preparer_;
  };

  KernelSteps steps_;
  tenon_kernel kernel_;
  tenon_regions table_;
};

namespace detail {

inline const tenon_regions_api& regions_api(Node region) {
  return region.host().extension<tenon_regions_api>(TENON_REGIONS_EXTENSION, TENON_REGIONS_VERSION);
}

}  // namespace detail

/// From `create`: loads the region's one blob for all sizes from the cache, or compiles it first.
inline void obtain_compiled(Node region, Compiler compiler) {
  const tenon_compiler table = detail::compiler_table(compiler);
  detail::Reason reason;
  check(detail::regions_api(region).obtain(region.raw(), &table, &reason), &reason);
}

/// From `prepare`: declines the sizes on which compilers tend to fail, or to differ from the catalogue. They are those
/// at which a reduction, a matmul or a window reads an empty tensor, or a window is larger than its padded input
/// or pools nothing but padding.
inline void decline_degenerate_sizes(const Preparation& region) {
  for (std::size_t index = 0; index < region.member_count(); ++index) {
    const Node member = region.member(index);
    const Tensor input = member.input(0);
    const bool reduces = member.has("keepdims") || member.has("kernel_shape") || member.op().starts_with("Global") ||
                         member.is("MatMul") || member.is("Gemm");
    if (reduces && input && input.count() == 0) {
      unsupported("the input of a ", member.op(), " is empty");
    }
    if (!member.is("Conv") && !(member.op().ends_with("Pool") && member.has("kernel_shape"))) {
      continue;
    }
    const Sizes kernel = member.integers("kernel_shape");
    const Sizes pads = member.integers("pads");
    for (std::size_t axis = 0; axis < kernel.size(); ++axis) {
      const std::int64_t extent = (kernel[axis] - 1) * member.integers("dilations")[axis] + 1;
      const std::int64_t before = pads[axis];
      const std::int64_t after = pads[kernel.size() + axis];
      if (extent > before + input.shape()[2 + axis] + after) {
        unsupported("the window of a ", member.op(), " is larger than its padded input");
      }
      if (!member.is("Conv") && (extent <= before || extent <= after)) {
        unsupported("a window of a ", member.op(), " lies wholly in the padding");
      }
    }
  }
}

/// Is given one piece of a file after another.
using ByteSink = std::function<void(const char* bytes, std::size_t count)>;

/// Writes a region as ONNX: with open sizes in `create`, and with fixed ones in `prepare`. Given a `data_file`, the
/// model refers to its weights under that name, and they go to `data`.
inline void write_onnx(Node region, const ByteSink& model, const std::string& data_file = "",
                       const ByteSink& data = nullptr) {
  using Sinks = std::pair<const ByteSink&, const ByteSink&>;
  Sinks sinks(model, data);
  const tenon_onnx_writer writer{
      .size = sizeof(tenon_onnx_writer),
      .user = &sinks,
      .write_model =
          [](void* user, const void* bytes, std::uint64_t count, tenon_error* error) {
            return guard(error, [&] { static_cast<Sinks*>(user)->first(static_cast<const char*>(bytes), count); });
          },
      .data_file = data_file.c_str(),
      .write_data =
          [](void* user, const void* bytes, std::uint64_t count, tenon_error* error) {
            return guard(error, [&] { static_cast<Sinks*>(user)->second(static_cast<const char*>(bytes), count); });
          },
  };
  detail::Reason reason;
  check(detail::regions_api(region).write_onnx(region.raw(), &writer, &reason), &reason);
}

/// The model with its weights in it. One of over 2 GB is unsupported: see `save_onnx` in kit/onnx_files.hpp.
inline std::string onnx_bytes(Node region) {
  std::string model;
  write_onnx(region, [&](const char* bytes, std::size_t count) { model.append(bytes, count); });
  return model;
}

}  // namespace tenon::kit
