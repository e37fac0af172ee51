// ScatterND, ScatterElements and GatherND. Each first turns its indices into the starts of slices, so a bad index is
// found before anything is written.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <type_traits>

#include "base/indices.hpp"
#include "base/scratch.hpp"
#include "ops/movement/kernels.hpp"
#include "ops/movement/rearrangement.hpp"

namespace tenon::cpu {
namespace {

constexpr std::int64_t indices_per_thread = 4096;
constexpr std::int64_t copied_bytes_per_thread = std::int64_t{64} << 10;

/// The runs of the data's elements that a node's indices pick, in order.
class Slices {
 public:
  explicit Slices(const kit::Preparation& node) : strides_(kit::contiguous_strides(node.input(0).shape())) {
    const kit::Sizes data = node.input(0).shape();
    const kit::Sizes indices = node.input(1).shape();
    if (node.is("ScatterElements")) {
      axis_ = node.integer("axis");
      count_ = node.input(1).count();
      axis_stride_ = kit::product(data.subspan(axis_ + 1));
      strides_[axis_] = 0;
    } else {
      axis_ = node.is("GatherND") ? node.integer("batch_dims") : 0;
      count_ = kit::product(indices.first(indices.size() - 1));
      length_ = kit::product(data.subspan(axis_ + indices.back()));
    }
    ScratchPlan scratch;
    starts_ = scratch.add<std::int64_t>(count_);
    scratch.request(node);
  }

  std::int64_t length() const { return length_; }

  kit::Sizes starts(const kit::Call& call) const {
    std::int64_t* const starts = starts_.in(call);
    if (count_ > 0 && call.input(1).dtype() == DType::int32) {
      locate<std::int32_t>(call, starts);
    } else if (count_ > 0) {
      locate<std::int64_t>(call, starts);
    }
    return {starts, starts + count_};
  }

 private:
  template <typename Index>
  void locate(const kit::Call& call, std::int64_t* starts) const {
    if (axis_stride_) {
      locate_elements<Index>(call, *axis_stride_, starts);
    } else {
      locate_tuples<Index>(call, starts);
    }
  }

  template <typename Index>
  void locate_elements(const kit::Call& call, std::int64_t axis_stride, std::int64_t* starts) const {
    const kit::Tensor indices = call.input(1);
    const std::int64_t width = indices.size(-1);
    const std::int64_t choices = call.input(0).size(axis_);
    call.host().parallel_ranges(
        count_ / width, indices_per_thread / width, [&](std::int64_t begin, std::int64_t end, int) {
          for (std::int64_t row = begin; row < end; ++row) {
            std::int64_t offset = row_offset(row, indices.shape(), strides_);
            for (std::int64_t position = row * width; position < (row + 1) * width;
                 ++position, offset += strides_.back()) {
              starts[position] = offset + read_index<Index>(indices.data(), position, axis_, choices) * axis_stride;
            }
          }
        });
  }

  template <typename Index>
  void locate_tuples(const kit::Call& call, std::int64_t* starts) const {
    const kit::Tensor indices = call.input(1);
    const kit::Sizes sizes = call.input(0).shape().subspan(axis_, indices.size(-1));
    const std::int64_t per_batch = count_ / kit::product(indices.shape().first(axis_));
    call.host().parallel_ranges(count_, indices_per_thread, [&](std::int64_t begin, std::int64_t end, int) {
      std::int64_t position = begin * std::ssize(sizes);
      for (std::int64_t tuple = begin; tuple < end; ++tuple) {
        std::int64_t slice = axis_ > 0 ? tuple / per_batch : 0;
        for (std::int64_t axis = 0; axis < std::ssize(sizes); ++axis) {
          slice = slice * sizes[axis] + read_index<Index>(indices.data(), position++, axis_ + axis, sizes[axis]);
        }
        starts[tuple] = slice * length_;
      }
    });
  }

  kit::Strides strides_;  ///< Of the data, but zero along the axis of ScatterElements.
  /// The first axis that the indices choose along.
  std::int64_t axis_;
  std::optional<std::int64_t> axis_stride_;
  std::int64_t count_;
  std::int64_t length_ = 1;
  ScratchArray<std::int64_t> starts_;
};

using ApplyUpdates = void (*)(kit::Sizes starts, std::int64_t length, const void* updates, void* data);

/// In order, since slices may repeat.
template <typename Element, typename Combine>
void apply_updates(kit::Sizes starts, std::int64_t length, const void* updates, void* data) {
  const auto* update = static_cast<const Element*>(updates);
  for (const std::int64_t start : starts) {
    Element* const slice = static_cast<Element*>(data) + start;
    if (length == 1) {
      *slice = Combine()(*slice, *update);
    } else {
      std::transform(slice, slice + length, update, slice, Combine());
    }
    update += length;
  }
}

/// `Wrapping` is the type to add and multiply in.
template <typename Number, typename Wrapping = Number>
ApplyUpdates reducing_updates(std::string_view reduction) {
  using Larger =
      decltype([](Number held, Number update) { return std::isnan(update) || update > held ? update : held; });
  using Smaller =
      decltype([](Number held, Number update) { return std::isnan(update) || update < held ? update : held; });
  if (reduction == "add" || reduction == "mul") {
    return reduction == "add" ? apply_updates<Wrapping, std::plus<>> : apply_updates<Wrapping, std::multiplies<>>;
  }
  return reduction == "max"   ? apply_updates<Number, Larger>
         : reduction == "min" ? apply_updates<Number, Smaller>
                              : nullptr;
}

/// Null if there is no such loop.
ApplyUpdates updates_for(kit::Node node) {
  using Replace = decltype([](auto /*held*/, auto update) { return update; });
  const std::string_view reduction = node.text("reduction");
  if (reduction == "none") {
    switch (bits_of(node.output().dtype())) {
      case 8: return apply_updates<std::uint8_t, Replace>;
      case 16: return apply_updates<std::uint16_t, Replace>;
      case 32: return apply_updates<std::uint32_t, Replace>;
      case 64: return node.output().dtype() == DType::complex64 ? nullptr : apply_updates<std::uint64_t, Replace>;
      default: return nullptr;
    }
  }
  switch (node.output().dtype()) {
    case DType::float32: return reducing_updates<float>(reduction);
    case DType::float64: return reducing_updates<double>(reduction);
    case DType::int32: return reducing_updates<std::int32_t, std::uint32_t>(reduction);
    case DType::int64: return reducing_updates<std::int64_t, std::uint64_t>(reduction);
    default: return nullptr;
  }
}

kit::Refusal supports_scatter(kit::Node node) {
  return updates_for(node) != nullptr
             ? kit::Refusal()
             : kit::message("has no loop for the reduction ", node.text("reduction"), " of ", node.output().dtype());
}

std::unique_ptr<kit::Prepared> prepare_scatter(const kit::Preparation& node) {
  node.allow_in_place(0, 0);
  return kit::prepared([slices = Slices(node), apply = updates_for(node)](const kit::Call& call) {
    const kit::Sizes starts = slices.starts(call);
    const std::byte* const data = call.input(0).data();
    std::byte* const output = call.output().data();
    const auto bytes = static_cast<std::int64_t>(output != data ? call.output().byte_size() : 0);
    call.host().parallel_ranges(bytes, copied_bytes_per_thread, [&](std::int64_t begin, std::int64_t end, int) {
      std::copy(data + begin, data + end, output + begin);
    });
    apply(starts, slices.length(), call.input(2).data(), output);
  });
}

std::unique_ptr<kit::Prepared> prepare_gather_nd(const kit::Preparation& node) {
  return kit::prepared([slices = Slices(node)](const kit::Call& call) {
    const kit::Sizes starts = slices.starts(call);
    const std::int64_t width = bits_of(call.output().dtype()) / 8;
    const std::int64_t bytes = slices.length() * width;
    const std::byte* const data = call.input(0).data();
    std::byte* const output = call.output().data();
    const std::int64_t grain = copied_bytes_per_thread / std::max<std::int64_t>(bytes, 16);
    call.host().parallel_ranges(std::ssize(starts), grain, [&](std::int64_t begin, std::int64_t end, int) {
      for (std::int64_t slice = begin; slice < end; ++slice) {
        std::memcpy(output + slice * bytes, data + starts[slice] * width, bytes);
      }
    });
  });
}

}  // namespace

void add_scatter_kernels(kit::Registry& registry) {
  for (const char* op : {"ScatterElements", "ScatterND"}) {
    registry.kernel({"", op, 2}, {.supports = supports_scatter, .prepare = prepare_scatter});
  }
  registry.kernel({"", "GatherND", 2}, {.supports = refuse_unless_movable, .prepare = prepare_gather_nd});
}

}  // namespace tenon::cpu
