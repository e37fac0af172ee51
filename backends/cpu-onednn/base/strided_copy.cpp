// Walks the runs of a strided copy.
#include "base/strided_copy.hpp"

#include <algorithm>
#include <cstring>
#include <functional>
#include <span>

#include "base/arithmetic.hpp"
#include "base/transpose.hpp"

namespace tenon::cpu {
namespace {

constexpr std::int64_t copied_per_thread = std::int64_t{48} << 10;

template <typename Word>
void copy_words(const std::byte* source, std::int64_t source_stride, std::byte* target, std::int64_t target_stride,
                std::int64_t count) {
  const auto from = [source](std::int64_t index) {
    Word word = 0;
    std::memcpy(&word, source + index * std::int64_t{sizeof word}, sizeof word);
    return word;
  };
  auto* to = reinterpret_cast<Word*>(target);
  if (source_stride == 0 && target_stride == 1) {
    std::fill_n(to, count, from(0));
    return;
  }
  for (std::int64_t index = 0; index < count; ++index) {
    to[index * target_stride] = from(index * source_stride);
  }
}

void copy_run(const std::byte* source, std::int64_t source_stride, std::byte* target, std::int64_t target_stride,
              std::int64_t count, std::int64_t element_bytes) {
  if (source_stride == 1 && target_stride == 1) {
    std::memcpy(target, source, count * element_bytes);
    return;
  }
  switch (element_bytes) {
    case 1: return copy_words<std::uint8_t>(source, source_stride, target, target_stride, count);
    case 2: return copy_words<std::uint16_t>(source, source_stride, target, target_stride, count);
    case 4: return copy_words<std::uint32_t>(source, source_stride, target, target_stride, count);
    default: return copy_words<std::uint64_t>(source, source_stride, target, target_stride, count);
  }
}

}  // namespace

StridedCopy::StridedCopy(kit::Sizes shape, kit::Sizes source_strides, kit::Sizes target_strides,
                         std::int64_t element_bytes)
    : count_(kit::product(shape)), element_bytes_(element_bytes) {
  // Each of these axes at least doubles a count that fits an int64.
  std::array<kit::StridedAxis<2>, 63> long_axes;
  std::size_t found = 0;
  for (std::size_t axis = 0; count_ > 0 && axis < shape.size(); ++axis) {
    if (shape[axis] > 1) {
      long_axes.at(found++) = {shape[axis], {source_strides[axis], target_strides[axis]}};
    }
  }
  const std::span axes(long_axes.data(), found);
  std::ranges::sort(axes, std::greater(), [](const auto& axis) { return axis.strides[1]; });
  rank_ = kit::collapse_contiguous_dims(axes);
  if (rank_ > max_rank) {
    kit::unsupported("walks at most ", max_rank, " separate axes");
  }
  for (std::size_t axis = 0; axis < rank_; ++axis) {
    axes_[rank_ - 1 - axis] = {axes[axis].size, axes[axis].strides[0], axes[axis].strides[1]};
  }
  rank_ = std::max<std::size_t>(rank_, 1);
}

void StridedCopy::run(kit::Host host, const std::byte* source, std::byte* target) const {
  if (source == target && is_plain()) {
    return;
  }
  if (const std::optional<std::size_t> across = transposed_axis()) {
    transpose(host, source, target, *across);
    return;
  }
  host.parallel_ranges(count_, copied_per_thread / element_bytes_,
                       [&](std::int64_t begin, std::int64_t end, int) { copy_range(source, target, 0, begin, end); });
}

const std::byte* StridedCopy::read(const std::byte* source, std::int64_t begin, std::int64_t count,
                                   std::byte* buffer) const {
  const std::int64_t column = begin % inner().size;
  if (inner().source_stride != 1 || column + count > inner().size) {
    copy_range(source, buffer, begin, begin, begin + count);
    return buffer;
  }
  std::int64_t offset = column;
  std::int64_t rest = begin / inner().size;
  for (std::size_t axis = 1; axis < rank_; ++axis) {
    offset += rest % axes_[axis].size * axes_[axis].source_stride;
    rest /= axes_[axis].size;
  }
  return source + offset * element_bytes_;
}

void StridedCopy::copy_range(const std::byte* source, std::byte* target, std::int64_t origin, std::int64_t begin,
                             std::int64_t end) const {
  std::array<std::int64_t, max_rank> position{};
  std::int64_t from = 0;
  std::int64_t to = -origin;
  std::int64_t column = begin % inner().size;
  std::int64_t rest = begin / inner().size;
  for (std::size_t axis = 1; axis < rank_; ++axis) {
    position[axis] = rest % axes_[axis].size;
    rest /= axes_[axis].size;
    from += position[axis] * axes_[axis].source_stride;
    to += position[axis] * axes_[axis].target_stride;
  }
  for (std::int64_t left = end - begin; left > 0; column = 0) {
    const std::int64_t count = std::min(left, inner().size - column);
    copy_run(source + (from + column * inner().source_stride) * element_bytes_, inner().source_stride,
             target + (to + column * inner().target_stride) * element_bytes_, inner().target_stride, count,
             element_bytes_);
    left -= count;
    for (std::size_t axis = 1; axis < rank_; ++axis) {
      const Axis& outer = axes_[axis];
      from += outer.source_stride;
      to += outer.target_stride;
      if (++position[axis] < outer.size) {
        break;
      }
      position[axis] = 0;
      from -= outer.size * outer.source_stride;
      to -= outer.size * outer.target_stride;
    }
  }
}

std::optional<std::size_t> StridedCopy::transposed_axis() const {
  constexpr std::int64_t smallest_matrix = 64;
  if (element_bytes_ != 4 || inner().target_stride != 1 || inner().source_stride <= 1) {
    return std::nullopt;
  }
  for (std::size_t axis = 1; axis < rank_; ++axis) {
    if (axes_[axis].source_stride == 1 && axes_[axis].size * inner().size >= smallest_matrix) {
      return axis;
    }
  }
  return std::nullopt;
}

void StridedCopy::transpose(kit::Host host, const std::byte* source, std::byte* target, std::size_t across) const {
  constexpr std::int64_t side = 64;
  const std::int64_t matrices = count_ / (inner().size * axes_[across].size);
  const std::int64_t tiles = matrices * divide_up(inner().size, side) * divide_up(axes_[across].size, side);
  const std::int64_t grain = divide_up(copied_per_thread, count_ * element_bytes_ / tiles);
  host.parallel_ranges(tiles, grain, [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
    for (std::int64_t tile = begin; tile < end; ++tile) {
      std::array<std::int64_t, max_rank> extent{};
      std::int64_t from = 0;
      std::int64_t to = 0;
      std::int64_t rest = tile;
      for (std::size_t axis = 0; axis < rank_; ++axis) {
        const std::int64_t step = axis == 0 || axis == across ? side : 1;
        const std::int64_t steps = divide_up(axes_[axis].size, step);
        const std::int64_t start = rest % steps * step;
        rest /= steps;
        extent[axis] = std::min(step, axes_[axis].size - start);
        from += start * axes_[axis].source_stride;
        to += start * axes_[axis].target_stride;
      }
      transpose_words(source + from * element_bytes_, inner().source_stride, target + to * element_bytes_,
                      axes_[across].target_stride, extent[0], extent[across]);
    }
  });
}

}  // namespace tenon::cpu
