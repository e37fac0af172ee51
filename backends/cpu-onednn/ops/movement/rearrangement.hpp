// An operator that only moves data, prepared as a list of strided copies.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "base/strided_copy.hpp"
#include "tenon/kit/append.hpp"
#include "tenon/kit/kernel.hpp"
#include "tenon/kit/views.hpp"

namespace tenon::cpu {

/// A `supports` step: the elements of the first input must be numbers of 1, 2, 4 or 8 bytes.
kit::Refusal refuse_unless_movable(kit::Node node);

/// Reads each input in the layout in which it arrives, spare capacity included. If the first arrives widened, so is
/// every operand.
class Rearrangement final : public kit::Prepared {
 public:
  /// What the source of a copy is a view of: the input that the copy names, the output that it writes, or one zero.
  enum class Origin : std::uint8_t { input, output, zero };

  explicit Rearrangement(const kit::Preparation& preparation);

  kit::StridedView read(const kit::Preparation& preparation, std::size_t input);
  /// The output has its channels last if an input that was read so far does.
  kit::StridedView write(const kit::Preparation& preparation, std::size_t output = 0) const;
  kit::StridedView write(const kit::Preparation& preparation, std::size_t output, bool with_channels_last) const;
  /// For an output that starts with the first input along an axis, and may so be appended to in place.
  kit::StridedView extend(const kit::Preparation& preparation, std::int64_t axis);

  /// Copies run in the order in which they are added.
  void add(const kit::ViewCopy& copy, Origin origin = Origin::input);
  /// Lets the output take the input's memory, if the copies that were added leave every element where it is.
  void allow_in_place(const kit::Preparation& preparation) const;

  void run(const kit::Call& call) const override;

 private:
  struct Piece {
    StridedCopy copy;
    Origin origin;
    std::size_t input;
    std::int64_t source_offset;
    std::size_t output;
    std::int64_t target_offset;
  };

  bool widened_;
  bool read_channels_last_ = false;
  std::int64_t element_bytes_;
  std::optional<kit::Append> append_;
  std::vector<Piece> pieces_;
};

}  // namespace tenon::cpu
