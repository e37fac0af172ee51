// Chooses the layouts of a rearrangement, and runs its copies.
#include "ops/movement/rearrangement.hpp"

#include "layouts/channels_last.hpp"
#include "layouts/widened.hpp"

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
    use_widened_layout(preparation);
  }
}

kit::StridedView Rearrangement::read(const kit::Preparation& preparation, std::size_t input) {
  const bool is_channels_last = !widened_ && arrives_channels_last(preparation, input);
  if (is_channels_last) {
    want_channels_last(preparation, input);
    read_channels_last_ = true;
  }
  return is_channels_last || widened_ ? stored_view(preparation.input(input).shape(), is_channels_last)
                                      : kit::accept_capacity(preparation, input);
}

kit::StridedView Rearrangement::write(const kit::Preparation& preparation, std::size_t output) const {
  return write(preparation, output, read_channels_last_);
}

kit::StridedView Rearrangement::write(const kit::Preparation& preparation, std::size_t output,
                                      bool with_channels_last) const {
  const kit::Tensor tensor = preparation.output(output);
  const bool is_channels_last = with_channels_last && !widened_ && !tensor.is_result();
  if (is_channels_last) {
    make_channels_last(preparation, output);
  }
  return stored_view(tensor.shape(), is_channels_last);
}

kit::StridedView Rearrangement::extend(const kit::Preparation& preparation, std::int64_t axis) {
  // A result is dense anyway, even if what is appended to it is not.
  const bool is_dense =
      preparation.output().is_result() ? !arrives_channels_last(preparation, 0) : !read_channels_last_;
  return widened_ || !is_dense ? write(preparation) : append_.emplace(preparation, 0, 0, axis).present();
}

void Rearrangement::add(const kit::ViewCopy& copy, Origin origin) {
  const auto& [source, target, input, output] = copy;
  // An empty operand has no memory to point into.
  if (kit::product(target.shape) > 0) {
    pieces_.push_back({StridedCopy(target.shape, source.strides, target.strides, element_bytes_), origin, input,
                       source.offset * element_bytes_, output, target.offset * element_bytes_});
  }
}

void Rearrangement::allow_in_place(const kit::Preparation& preparation) const {
  if (pieces_.size() == 1 && pieces_[0].copy.is_plain() &&
      preparation.input(0).count() == preparation.output().count()) {
    preparation.allow_in_place(0, 0);
  }
}

void Rearrangement::run(const kit::Call& call) const {
  static constexpr std::uint64_t zero = 0;
  const bool has_first_input = append_ && append_->is_in_place(call);
  for (const Piece& piece : pieces_) {
    if (has_first_input && piece.input == 0) {
      continue;
    }
    std::byte* const output = call.output(piece.output).data();
    const auto* source = reinterpret_cast<const std::byte*>(&zero);
    if (piece.origin != Origin::zero) {
      source = piece.origin == Origin::input ? call.input(piece.input).data() : output;
    }
    piece.copy.run(call.host(), source + piece.source_offset, output + piece.target_offset);
  }
}

}  // namespace tenon::cpu
