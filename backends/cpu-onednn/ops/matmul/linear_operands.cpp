// Rounds, quantizes and reorders the input of a linear layer.
#include "ops/matmul/linear_operands.hpp"

#include <algorithm>

#include "layouts/narrowed.hpp"

namespace tenon::cpu {
namespace {

constexpr std::int64_t inputs_per_thread = 4096;

}  // namespace

LinearOperands::LinearOperands(const kit::Preparation& node, const Projection& first, const KernelChoice& choice,
                               ScratchPlan& scratch)
    : first_(first),
      rows_(node.input(0).count() / depth_),
      blocks_(choice.uses_onednn() ? std::nullopt : first.input.blocks),
      left_type_(DType::float32),
      left_stride_(depth_) {
  bool keeps_bfloat16 = false;
  if (blocks_) {
    left_type_ = DType::int8;
    left_stride_ = blocks_->row_bytes(depth_);
    converts_ = true;
  } else if (choice.uses_bfloat16()) {
    left_type_ = DType::bfloat16;
    left_stride_ = round_up(depth_, 2);
    keeps_bfloat16 = arriving_type(node, 0) == DType::bfloat16 && left_stride_ == depth_ && first.input_order.empty() &&
                     first.addend_input != 0;
    converts_ = !keeps_bfloat16;
  } else if (first.input.form != LinearInput::Form::floats) {
    left_type_ = DType::uint8;
    reads_quantized_layout_ =
        first.input.is_dequantized && node.arriving_layout(0) == &quantized_dense && first.addend_input != 0;
    // Only a copy has room for a last group of bytes that overhangs.
    converts_ = (node.input(0).dtype() != DType::uint8 && !reads_quantized_layout_) || depth_ % dot_bytes != 0;
  } else {
    converts_ = false;
  }
  converted_ = scratch.add<std::byte>(converts_ ? byte_size(left_type_, rows_ * left_stride_) + dot_bytes : 0);
  reordered_ = scratch.add(rows_ * std::ssize(first.input_order));
  name_layouts(node, keeps_bfloat16);
  node.describe(choice.text().c_str());
}

void LinearOperands::name_layouts(const kit::Preparation& node, bool keeps_bfloat16) const {
  use_widened_layout(node);
  if (keeps_bfloat16) {
    node.want_layout(0, bfloat16_layout(node.input(0), false));
  }
  if (reads_quantized_layout_) {
    node.want_layout(0, &quantized_dense);
  }
  if (first_.narrows_output) {
    for (std::size_t output = 0; output < node.output_count(); ++output) {
      node.make_layout(output, bfloat16_layout(node.output(output), false));
    }
  } else {
    round_float16_outputs(node);
  }
  // The other inputs of a node that is not fused are constants, which the projection holds.
  for (std::size_t input = 1; node.member_count() == 0 && input < node.input_count(); ++input) {
    if (node.input(input) && !first_.input.reads(input)) {
      node.skip_input(input);
    }
  }
  const std::size_t addend = first_.addend_input.value_or(0);
  if (addend != 0 && node.arriving_layout(addend) == &quantized_dense && first_.epilogue.combine != float_loop("Mul")) {
    node.want_layout(addend, &quantized_dense);
  } else if (addend != 0 && first_.epilogue.combine == nullptr && !first_.narrows_output) {
    node.allow_in_place(0, addend);
  }
}

Source LinearOperands::left(const kit::Call& call) const {
  using enum LinearInput::Form;
  const LinearInput& input = first_.input;
  Source left(call.input(0).data(), stored_type(call.input(0)), input.quantization);
  if (input.form == quantized || input.form == integers) {
    left = integers_of(call.input(0), call.input(2)).readable();
  } else if (reads_quantized_layout_) {
    left = values_of(call.input(0));
  }
  if (!first_.input_order.empty()) {
    left = reorder(call, left.floats());
  }
  if (converts_) {
    left = convert(call, left);
  }
  if (input.form == quantized && call.input(1)) {
    left.quantization.scale = *call.input(1).data<float>();
  }
  return left;
}

const float* LinearOperands::reorder(const kit::Call& call, const float* values) const {
  float* const reordered = reordered_.in(call);
  call.host().parallel_ranges(rows_, inputs_per_thread / depth_, [&](std::int64_t begin, std::int64_t end, int) {
    for (std::int64_t row = begin; row < end; ++row) {
      std::ranges::transform(first_.input_order, reordered + row * depth_,
                             [&](std::int32_t position) { return values[row * depth_ + position]; });
    }
  });
  return reordered;
}

Source LinearOperands::convert(const kit::Call& call, const Source& values) const {
  const Target converted(converted_.in(call), left_type_, values.quantization);
  if (!blocks_ && left_stride_ == depth_) {
    copy_values(call.host(), values, converted, rows_ * depth_);
    return converted.readable();
  }
  call.host().parallel_ranges(rows_, inputs_per_thread / depth_, [&](std::int64_t begin, std::int64_t end, int) {
    const Target target = converted + begin * left_stride_;
    if (blocks_) {
      quantize_rows(*blocks_, values.floats() + begin * depth_, end - begin, depth_, target.data);
    } else {
      std::fill(target.data, (converted + end * left_stride_).data, std::byte{0});
      copy_values({values + begin * depth_, depth_, target, left_stride_, end - begin, depth_});
    }
  });
  return converted.readable();
}

}  // namespace tenon::cpu
