// Gather and GatherElements. They read a constant table where its file is mapped, and so page in only what is used.
#include <algorithm>
#include <array>
#include <cstring>
#include <utility>
#include <vector>

#include "base/indices.hpp"
#include "ops/movement/kernels.hpp"
#include "ops/movement/rearrangement.hpp"

namespace tenon::cpu {
namespace {

constexpr std::size_t bytes_per_thread = std::size_t{32} << 10;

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
    const std::byte* const table = call.input(0).data();
    const std::byte* const indices = call.input(1).data();
    std::byte* const output = call.output().data();
    const auto copy_rows = [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
      std::int64_t first_choice = begin / indices_ * choices_;
      std::int64_t position = begin % indices_;
      for (std::int64_t row = begin; row < end; ++row) {
        const std::int64_t choice = read_index<Index>(indices, position, axis_, choices_);
        copy_row(table + (first_choice + choice) * row_bytes_, output + row * row_bytes_);
        if (++position == indices_) {
          position = 0;
          first_choice += choices_;
        }
      }
    };
    const auto grain = static_cast<std::int64_t>(bytes_per_thread / std::max<std::size_t>(row_bytes_, 16));
    call.host().parallel_ranges(outer_ * indices_, grain, copy_rows);
  }

  void copy_row(const std::byte* source, std::byte* target) const {
    // A size that the compiler knows becomes one move.
    if (row_bytes_ == sizeof(float)) {
      std::memcpy(target, source, sizeof(float));
    } else if (row_bytes_ == sizeof(std::int64_t)) {
      std::memcpy(target, source, sizeof(std::int64_t));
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

/// Walks the indices a row at a time. Off the axis, each picks from its own position in the table.
class GatherElements final : public kit::Prepared {
 public:
  explicit GatherElements(const kit::Preparation& node)
      : axis_(node.integer("axis")),
        choices_(node.input(0).size(axis_)),
        shape_(node.output().shape().begin(), node.output().shape().end()),
        strides_(kit::contiguous_strides(node.input(0).shape())),
        choice_stride_(kit::product(node.input(0).shape().subspan(axis_ + 1))) {
    strides_[axis_] = 0;
  }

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
    const std::int64_t length = shape_.back();
    const auto grain = static_cast<std::int64_t>(bytes_per_thread / sizeof(Index)) / length;
    call.host().parallel_ranges(call.output().count() / length, grain, [&](std::int64_t begin, std::int64_t end, int) {
      switch (bits_of(call.output().dtype())) {
        case 8: return gather_rows<Index, 1>(call, begin, end);
        case 16: return gather_rows<Index, 2>(call, begin, end);
        case 32: return gather_rows<Index, 4>(call, begin, end);
        default: return gather_rows<Index, 8>(call, begin, end);
      }
    });
  }

  template <typename Index, std::int64_t Bytes>
  void gather_rows(const kit::Call& call, std::int64_t begin, std::int64_t end) const {
    const std::byte* const table = call.input(0).data();
    const std::byte* const indices = call.input(1).data();
    std::byte* const output = call.output().data();
    const std::int64_t length = shape_.back();
    // A store of bytes might change any member, as far as the compiler knows.
    const auto [step, choices, choice_stride] = std::array{strides_.back(), choices_, choice_stride_};
    for (std::int64_t row = begin; row < end; ++row) {
      std::int64_t offset = row_offset(row, shape_, strides_);
      for (std::int64_t position = row * length; position < (row + 1) * length; ++position, offset += step) {
        const std::int64_t choice = read_index<Index>(indices, position, axis_, choices);
        std::memcpy(output + position * Bytes, table + (offset + choice * choice_stride) * Bytes, Bytes);
      }
    }
  }

  std::int64_t axis_;
  std::int64_t choices_;
  std::vector<std::int64_t> shape_;
  kit::Strides strides_;  ///< Of the table, but zero along the axis.
  std::int64_t choice_stride_;
};

/// Constant indices that move by a fixed step along each of their axes, as those of sliding windows do, are a strided
/// copy. Null for any others.
template <typename Index>
std::unique_ptr<kit::Prepared> gather_by_strides(const kit::Preparation& node) {
  const std::int64_t axis = node.integer("axis");
  const kit::Tensor indices = node.input(1);
  const std::byte* const data = node.constant_unaligned(indices);
  const auto index_at = [&](std::int64_t position) {
    return read_index<Index>(data, position, axis, node.input(0).size(axis));
  };
  // Each axis, from the last on, must repeat all that follows it at its own step.
  kit::Strides steps(indices.rank());
  std::int64_t inner = 1;
  for (std::int64_t along = indices.rank(); along-- > 0; inner *= indices.size(along)) {
    steps[along] = indices.size(along) > 1 ? index_at(inner) - index_at(0) : 0;
    for (std::int64_t position = inner; position < inner * indices.size(along); ++position) {
      if (index_at(position) - index_at(position - inner) != steps[along]) {
        return nullptr;
      }
    }
  }
  auto moves = std::make_unique<Rearrangement>(node);
  kit::StridedView source = moves->read(node, 0).sliced(axis, index_at(0), 1);
  for (std::int64_t& step : steps) {
    step *= source.strides[axis];
  }
  const kit::StridedView target = moves->write(node, 0, false);
  source.shape = target.shape;
  source.strides.insert(source.strides.erase(source.strides.begin() + axis), steps.begin(), steps.end());
  moves->add({source, target});
  moves->allow_in_place(node);
  node.skip_input(1);
  return moves;
}

std::unique_ptr<kit::Prepared> prepare_gather(const kit::Preparation& node) {
  std::unique_ptr<kit::Prepared> strided;
  const bool has_strings = node.output().dtype() == DType::string;
  if (node.input(1).is_constant() && !has_strings && node.output().shape().size() <= StridedCopy::max_rank) {
    const bool is_narrow = node.input(1).dtype() == DType::int32;
    strided = is_narrow ? gather_by_strides<std::int32_t>(node) : gather_by_strides<std::int64_t>(node);
  }
  return strided ? std::move(strided) : std::make_unique<Gather>(node);
}

}  // namespace

void add_gather_kernels(kit::Registry& registry) {
  // A classifier gathers its labels, which may be strings.
  const auto supports = [](kit::Node node) {
    return node.input(0).dtype() == DType::string ? kit::Refusal() : refuse_unless_movable(node);
  };
  kit::KernelSteps steps{.supports = supports, .prepare = prepare_gather, .flags = TENON_KERNEL_UNALIGNED_CONSTANTS};
  registry.kernel("Gather", steps);
  steps.supports = refuse_unless_movable;
  steps.prepare = [](const kit::Preparation& node) { return std::make_unique<GatherElements>(node); };
  registry.kernel("GatherElements", steps);
}

}  // namespace tenon::cpu
