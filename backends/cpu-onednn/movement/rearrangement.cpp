// Chooses the layouts of a rearrangement, and runs its copies.
#include "movement/rearrangement.hpp"

#include "widened.hpp"

namespace tenon::cpu {

kit::Refusal refuse_unless_movable(kit::Node node) {
  const DType dtype = node.input(0).dtype();
  const int bits = bits_of(dtype);
  return bits >= 8 && bits <= 64 ? kit::Refusal() : kit::message("does not move elements of type ", dtype);
}

Rearrangement::Rearrangement(const kit::Preparation& preparation)
    : widened_(preparation.arriving_layout(0) == &widened),
      element_bytes_(bits_of(widened_ ? DType::float32 : preparation.input(0).dtype()) / 8) {
  if (widened_) {
    compute_in_float32(preparation);
  }
}

Region Rearrangement::read(const kit::Preparation& preparation, std::size_t input) {
  const bool is_channels_last = !widened_ && arrives_channels_last(preparation, input);
  if (is_channels_last) {
    want_channels_last(preparation, input);
    read_channels_last_ = true;
  }
  return {Region::Side::input, input, stored_strides(preparation.input(input).shape(), is_channels_last)};
}

Region Rearrangement::write(const kit::Preparation& preparation, std::size_t output) const {
  return write(preparation, output, read_channels_last_);
}

Region Rearrangement::write(const kit::Preparation& preparation, std::size_t output, bool with_channels_last) const {
  const kit::Tensor tensor = preparation.output(output);
  const bool is_channels_last = with_channels_last && !widened_ && !tensor.is_result();
  if (is_channels_last) {
    make_channels_last(preparation, output);
  }
  return {Region::Side::output, output, stored_strides(tensor.shape(), is_channels_last)};
}

const StridedCopy& Rearrangement::copy(kit::Sizes shape, const Region& source, const Region& target) {
  // An empty operand has no memory to point into.
  const std::int64_t scale = kit::product(shape) > 0 ? element_bytes_ : 0;
  pieces_.push_back({StridedCopy(shape, source.strides, target.strides, element_bytes_), source.side, source.operand,
                     source.offset * scale, target.operand, target.offset * scale});
  return pieces_.back().copy;
}

void Rearrangement::run(const kit::Call& call) const {
  static constexpr std::uint64_t zeros = 0;
  for (const Piece& piece : pieces_) {
    const auto* source = reinterpret_cast<const std::byte*>(&zeros);
    if (piece.side != Region::Side::zeros) {
      source = (piece.side == Region::Side::input ? call.input(piece.source) : call.output(piece.source)).data();
    }
    piece.copy.run(call.host(), source + piece.source_offset, call.output(piece.target).data() + piece.target_offset);
  }
}

}  // namespace tenon::cpu
