#include "instructions.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "tenon/kit/half.hpp"

namespace foo {
namespace {

using tenon::DType;

/// Elements pass through double, which holds every int32 and every sum of their products here exactly.
class Operand {
 public:
  Operand(const View& view, const Instruction& instruction, std::span<std::byte* const> memories)
      : view_(view),
        first_(view.memory >= 0 ? memories[view.memory] + view.byte_offset : nullptr),
        in_half_precision_(instruction.in_half_precision != 0) {}

  bool is_present() const { return view_.memory >= 0; }
  std::int64_t size(std::size_t axis) const { return view_.shape[axis]; }

  double load(const Extents& index) const {
    switch (view_.dtype) {
      case DType::int8: return at<std::int8_t>(index);
      case DType::uint8: return at<std::uint8_t>(index);
      case DType::int32: return at<std::int32_t>(index);
      default: return rounded(at<float>(index));
    }
  }

  void store(const Extents& index, double value) const {
    switch (view_.dtype) {
      case DType::int8: at<std::int8_t>(index) = saturated<std::int8_t>(value); break;
      case DType::uint8: at<std::uint8_t>(index) = saturated<std::uint8_t>(value); break;
      case DType::int32: at<std::int32_t>(index) = saturated<std::int32_t>(value); break;
      default: at<float>(index) = rounded(static_cast<float>(value));
    }
  }

 private:
  template <typename T>
  T& at(const Extents& index) const {
    std::int64_t offset = 0;
    for (std::int64_t axis = 0; axis < view_.rank; ++axis) {
      offset += index[axis] * view_.strides[axis];
    }
    return reinterpret_cast<T*>(first_)[offset];
  }

  template <typename T>
  static T saturated(double value) {
    const double whole = std::isnan(value) ? 0 : std::nearbyint(value);
    return static_cast<T>(std::clamp<double>(whole, std::numeric_limits<T>::min(), std::numeric_limits<T>::max()));
  }

  float rounded(float value) const {
    return in_half_precision_ ? static_cast<float>(tenon::kit::Float16(value)) : value;
  }

  const View& view_;
  std::byte* first_;
  bool in_half_precision_;
};

template <typename Visit>
void for_each_index(const Extents& shape, std::int64_t rank, const Visit& visit) {
  if (std::find(shape.begin(), shape.begin() + rank, 0) != shape.begin() + rank) {
    return;
  }
  Extents index{};
  for (std::int64_t axis = 0; axis >= 0;) {
    visit(index);
    for (axis = rank - 1; axis >= 0 && ++index[axis] == shape[axis]; --axis) {
      index[axis] = 0;
    }
  }
}

/// NaN passes through.
double clamped(double value, double low, double high) { return std::min(std::max(value, low), high); }

class Core {
 public:
  Core(const Instruction& instruction, std::span<std::byte* const> memories)
      : instruction_(instruction),
        output_(instruction.output, instruction, memories),
        first_(instruction.inputs[0], instruction, memories),
        second_(instruction.inputs[1], instruction, memories),
        third_(instruction.inputs[2], instruction, memories) {}

  void run() const {
    Extents shape = instruction_.output.shape;
    if (instruction_.opcode == Opcode::softmax) {
      shape[instruction_.axis] = 1;
      for_each_index(shape, instruction_.output.rank, [&](const Extents& index) { softmax(index); });
    } else {
      for_each_index(shape, instruction_.output.rank,
                     [&](const Extents& index) { output_.store(index, element(index)); });
    }
  }

 private:
  double element(const Extents& index) const {
    switch (instruction_.opcode) {
      case Opcode::add: return first_.load(index) + second_.load(index);
      case Opcode::subtract: return first_.load(index) - second_.load(index);
      case Opcode::multiply: return first_.load(index) * second_.load(index);
      case Opcode::divide: return first_.load(index) / second_.load(index);
      case Opcode::clamp:
        return clamped(first_.load(index), second_.is_present() ? second_.load(index) : instruction_.low,
                       third_.is_present() ? third_.load(index) : instruction_.high);
      case Opcode::convolve: return std::max(convolved(index), instruction_.low);
      case Opcode::unfold: {
        const auto [rows, columns] = instruction_.window.size;
        return pixel(index[0], index[3] / (rows * columns), {index[1], index[2]},
                     {index[3] / columns % rows, index[3] % columns});
      }
      default: return first_.load(index);
    }
  }

  /// One tap of the window at an output position; 0 in the padding.
  double pixel(std::int64_t sample, std::int64_t channel, std::array<std::int64_t, 2> position,
               std::array<std::int64_t, 2> tap) const {
    const Window& window = instruction_.window;
    Extents index{sample, channel};
    for (std::size_t axis = 0; axis < 2; ++axis) {
      index[axis + 2] =
          position[axis] * window.strides[axis] + tap[axis] * window.dilations[axis] - window.padding[axis];
      if (index[axis + 2] < 0 || index[axis + 2] >= first_.size(axis + 2)) {
        return 0;
      }
    }
    return first_.load(index);
  }

  double convolved(const Extents& index) const {
    const std::int64_t filter = index[1];
    const std::int64_t first_channel = filter / (second_.size(0) / instruction_.groups) * second_.size(1);
    double sum = third_.is_present() ? third_.load({filter}) : 0;
    for_each_index({second_.size(1), second_.size(2), second_.size(3)}, 3, [&](const Extents& tap) {
      sum += pixel(index[0], first_channel + tap[0], {index[2], index[3]}, {tap[1], tap[2]}) *
             second_.load({filter, tap[0], tap[1], tap[2]});
    });
    return sum;
  }

  void softmax(Extents index) const {
    std::int64_t& position = index[instruction_.axis];
    std::vector<double> row;
    for (position = 0; position < output_.size(instruction_.axis); ++position) {
      row.push_back(first_.load(index));
    }
    const double largest = row.empty() ? 0 : std::ranges::max(row);
    double total = 0;
    for (double& value : row) {
      value = std::exp(value - largest);
      total += value;
    }
    for (position = 0; position < output_.size(instruction_.axis); ++position) {
      output_.store(index, row[position] / total);
    }
  }

  const Instruction& instruction_;
  Operand output_;
  Operand first_;
  Operand second_;
  Operand third_;
};

}  // namespace

void execute(const Instruction& instruction, std::span<std::byte* const> memories) {
  Core(instruction, memories).run();
}

}  // namespace foo
