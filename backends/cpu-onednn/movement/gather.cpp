// Gather, which reads a constant table where its file is mapped and so pages in only the rows that are used.
#include <algorithm>
#include <cstring>

#include "movement/kernels.hpp"
#include "movement/rearrangement.hpp"

namespace tenon::cpu {
namespace {

/// The table is [outer, choices, row] and the output [outer, indices, row].
class Gather final : public kit::Prepared {
 public:
  explicit Gather(const kit::Preparation& node)
      : axis_(node.integer("axis")),
        outer_(kit::product(node.input(0).shape().first(axis_))),
        choices_(node.input(0).size(axis_)),
        indices_(node.input(1).count()),
        row_bytes_(node.output().byte_size() / (outer_ * indices_)) {}

  void run(const kit::Call& call) const override {
    if (call.input(1).dtype() == DType::int32) {
      gather<std::int32_t>(call);
    } else {
      gather<std::int64_t>(call);
    }
  }

 private:
  template <typename Index>
  void gather(const kit::Call& call) const {
    constexpr std::size_t bytes_per_thread = std::size_t{32} << 10;
    const std::byte* const table = call.input(0).data();
    const std::byte* const indices = call.input(1).data();
    std::byte* const output = call.output().data();
    const auto copy_rows = [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
      std::int64_t first_choice = begin / indices_ * choices_;
      std::int64_t position = begin % indices_;
      for (std::int64_t row = begin; row < end; ++row) {
        Index index = 0;
        std::memcpy(&index, indices + position * sizeof index, sizeof index);
        copy_row(table + (first_choice + checked(index)) * row_bytes_, output + row * row_bytes_);
        if (++position == indices_) {
          position = 0;
          first_choice += choices_;
        }
      }
    };
    const auto grain = static_cast<std::int64_t>(bytes_per_thread / std::max<std::size_t>(row_bytes_, 16));
    call.host().parallel_ranges(outer_ * indices_, grain, copy_rows);
  }

  std::int64_t checked(std::int64_t index) const {
    if (index < -choices_ || index >= choices_) {
      kit::invalid("index ", index, " is out of range for axis ", axis_, " of size ", choices_);
    }
    return index < 0 ? index + choices_ : index;
  }

  void copy_row(const std::byte* source, std::byte* target) const {
    // A size that the compiler knows becomes one move.
    if (row_bytes_ == sizeof(float)) {
      std::memcpy(target, source, sizeof(float));
    } else {
      std::memcpy(target, source, row_bytes_);
    }
  }

  std::int64_t axis_;
  std::int64_t outer_;
  std::int64_t choices_;
  std::int64_t indices_;
  std::size_t row_bytes_;
};

}  // namespace

void add_gather_kernel(kit::Registry& registry) {
  registry.kernel("Gather", {.supports = refuse_unless_movable,
                             .prepare = [](const kit::Preparation& node) { return std::make_unique<Gather>(node); },
                             .flags = TENON_KERNEL_UNALIGNED_CONSTANTS});
}

}  // namespace tenon::cpu
