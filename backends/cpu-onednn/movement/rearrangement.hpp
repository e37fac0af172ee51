// An operator that only moves data, prepared as a list of strided copies.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "movement/strided_copy.hpp"
#include "movement/strides.hpp"
#include "tenon/kit/kernel.hpp"

namespace tenon::cpu {

/// A `supports` step: the elements of the first input must be numbers of 1, 2, 4 or 8 bytes.
kit::Refusal refuse_unless_movable(kit::Node node);

/// A box of elements in one operand.
struct Region {
  enum class Side : std::uint8_t { input, output, zeros };

  Side side = Side::zeros;
  std::size_t operand = 0;
  Strides strides;
  std::int64_t offset = 0;

  /// The same box, moved along an axis.
  Region shifted(std::int64_t axis, std::int64_t distance) const {
    return {side, operand, strides, offset + distance * strides[axis]};
  }
};

/// Reads each input in the layout in which it arrives. If the first arrives widened, so is every operand.
class Rearrangement final : public kit::Prepared {
 public:
  explicit Rearrangement(const kit::Preparation& preparation);

  Region read(const kit::Preparation& preparation, std::size_t input);
  /// The output has its channels last if an input that was read so far does.
  Region write(const kit::Preparation& preparation, std::size_t output = 0) const;
  Region write(const kit::Preparation& preparation, std::size_t output, bool with_channels_last) const;

  /// Copies run in the order in which they are added.
  const StridedCopy& copy(kit::Sizes shape, const Region& source, const Region& target);

  void run(const kit::Call& call) const override;

 private:
  struct Piece {
    StridedCopy copy;
    Region::Side side;
    std::size_t source;
    std::int64_t source_offset;
    std::size_t target;
    std::int64_t target_offset;
  };

  bool widened_;
  bool read_channels_last_ = false;
  std::int64_t element_bytes_;
  std::vector<Piece> pieces_;
};

}  // namespace tenon::cpu
