#include "assembler.hpp"

#include <algorithm>
#include <limits>

#include "tenon/kit/strides.hpp"

namespace foo {
namespace {

using tenon::DType;

constexpr double infinity = std::numeric_limits<double>::infinity();

View dense(kit::Sizes shape, DType dtype, std::int32_t memory) {
  View view{.memory = memory, .dtype = dtype, .rank = std::ssize(shape)};
  std::ranges::copy(shape, view.shape.begin());
  std::ranges::copy(kit::contiguous_strides(shape), view.strides.begin());
  return view;
}

View broadcast(const View& view, const View& target) {
  View result = view;
  result.rank = target.rank;
  result.shape = target.shape;
  const kit::Strides strides = kit::broadcast_strides(kit::Sizes(view.shape).first(view.rank),
                                                      kit::Sizes(view.strides).first(view.rank), target.rank);
  std::ranges::copy(strides, result.strides.begin());
  return result;
}

/// A scalar or a list, made to broadcast along the axis that has `trailing` others after it.
View along(View list, std::int64_t trailing) {
  std::fill(list.shape.begin() + list.rank, list.shape.end(), 1);
  list.rank = trailing + 1;
  return list;
}

/// `prefix` picks one of SuperFOO's two windows.
Window window_of(kit::Node node, const std::string& prefix = "") {
  const auto pair = [&](const char* name) {
    const kit::Sizes values = node.integers((prefix + name).c_str());
    return std::array{values[0], values[1]};
  };
  return {pair("kernel_shape"), pair("strides"), pair("dilations"), pair("pads")};
}

const std::map<std::string_view, Opcode> arithmetic{
    {"Add", Opcode::add}, {"Sub", Opcode::subtract}, {"Mul", Opcode::multiply}, {"Div", Opcode::divide}};

}  // namespace

std::string refusal_of(kit::Node node) {
  const bool is_standard = arithmetic.contains(node.op()) || node.is("Relu") || node.is("Clip") || node.is("Conv") ||
                           node.is("Softmax") || node.is("Concat");
  if (!(is_standard && node.domain().empty()) && node.domain() != domain) {
    return kit::message("FOO has no instruction for ", node.op());
  }
  for (std::size_t index = 0; index < node.input_count(); ++index) {
    const kit::Tensor input = node.input(index);
    if (input && input.dtype() != DType::float32) {
      return kit::message("FOO computes in float32, not ", input.dtype());
    }
    if (input && (input.rank() == TENON_UNKNOWN || input.rank() > highest_rank)) {
      return kit::message("FOO needs a rank that is known at load, and at most ", highest_rank);
    }
  }
  return node.is("Conv") && node.input(0).rank() != 4 ? "FOO convolves two-dimensional images only" : "";
}

View view_of(kit::Tensor tensor, std::int32_t memory, bool is_channels_last) {
  View view = dense(tensor.shape(), tensor.dtype(), memory);
  if (is_channels_last) {
    const std::array padded{view.shape[0], (view.shape[1] + 3) / 4 * 4, view.shape[2], view.shape[3]};
    std::ranges::copy(kit::channels_last_strides(padded), view.strides.begin());
  }
  return view;
}

std::size_t bytes_of(const View& view) {
  return tenon::byte_size(view.dtype, view.rank == 0 ? 1 : view.shape[0] * view.strides[0]);
}

Assembler::Assembler(kit::Node whole, bool in_half_precision)
    : scratch_memory_(static_cast<std::int32_t>(whole.input_count() + whole.output_count())),
      in_half_precision_(in_half_precision) {
  for (std::int32_t memory = 0; memory < scratch_memory_; ++memory) {
    const auto position = static_cast<std::size_t>(memory);
    if (const kit::Tensor tensor =
            position < whole.input_count() ? whole.input(position) : whole.output(position - whole.input_count())) {
      views_.emplace(tensor.raw(), view_of(tensor, memory));
    }
  }
}

void Assembler::set_channels_last(kit::Tensor operand) {
  View& view = views_.at(operand.raw());
  view = view_of(operand, view.memory, true);
}

void Assembler::set_strides(kit::Tensor operand, kit::Sizes strides) {
  std::ranges::copy(strides, views_.at(operand.raw()).strides.begin());
}

View Assembler::operand(kit::Tensor tensor) {
  if (tensor && !views_.contains(tensor.raw())) {
    views_.emplace(tensor.raw(), temporary(tensor.shape(), tensor.dtype()));
  }
  return tensor ? views_.at(tensor.raw()) : View();
}

View Assembler::temporary(kit::Sizes shape, DType dtype) {
  constexpr std::size_t alignment = 16;
  View view = dense(shape, dtype, scratch_memory_);
  view.byte_offset = static_cast<std::int64_t>(routine_.scratch_bytes);
  routine_.scratch_bytes += (bytes_of(view) / alignment + 1) * alignment;
  return view;
}

Instruction& Assembler::elementwise(Opcode opcode, const View& output, const View& first, const View& second,
                                    const View& third) {
  return routine_.instructions.emplace_back(Instruction{
      .opcode = opcode,
      .in_half_precision = in_half_precision_ ? 1 : 0,
      .output = output,
      .inputs = {broadcast(first, output), broadcast(second, output), broadcast(third, output)},
      .low = -infinity,
      .high = infinity,
  });
}

Instruction& Assembler::convolve(const View& output, const View& image, const View& weights, const View& bias,
                                 const Window& window) {
  Instruction& instruction = elementwise(Opcode::convolve, output, {});
  instruction.inputs = {image, weights, bias};
  instruction.window = window;
  return instruction;
}

void Assembler::add(kit::Node node) {
  const View output = operand(node.output());
  const View input = operand(node.input(0));
  if (node.is("Concat")) {
    add_concat(node);
  } else if (node.op() == "SuperFOO") {
    add_super_foo(node);
  } else if (node.op() == "SuperBAR") {
    add_super_bar(node);
  } else if (node.is("Conv")) {
    convolve(output, input, operand(node.input(1)), operand(node.input(2)), window_of(node)).groups =
        node.integer("group");
  } else if (node.is("Softmax")) {
    elementwise(Opcode::softmax, output, input).axis = node.integer("axis");
  } else if (node.is("Relu")) {
    elementwise(Opcode::clamp, output, input).low = 0;
  } else {
    const Opcode opcode = node.is("Clip") ? Opcode::clamp : arithmetic.at(node.op());
    elementwise(opcode, output, input, operand(node.input(1)), operand(node.input(2)));
  }
}

void Assembler::add_conv_relu(kit::Node conv, kit::Node relu) {
  views_.emplace(conv.output().raw(), operand(relu.output()));
  add(conv);
  routine_.instructions.back().low = 0;
}

void Assembler::add_concat(kit::Node node) {
  const std::int64_t axis = node.integer("axis");
  View part = operand(node.output());
  for (std::size_t index = 0; index < node.input_count(); ++index) {
    part.shape[axis] = node.input(index).size(axis);
    elementwise(Opcode::copy, part, operand(node.input(index))).in_half_precision = 0;
    part.byte_offset += part.shape[axis] * part.strides[axis] * static_cast<std::int64_t>(sizeof(float));
  }
}

void Assembler::add_super_foo(kit::Node node) {
  const kit::Tensor x = node.input(0);
  const View scaled = temporary(x.shape());
  elementwise(Opcode::multiply, scaled, operand(x), operand(node.input(1)));
  elementwise(Opcode::divide, scaled, scaled, operand(node.input(2)));
  Instruction& relu6 = elementwise(Opcode::clamp, scaled, scaled);
  relu6.low = 0;
  relu6.high = 6;

  // No value of the graph has the inner image's size, so it is the one shape that FOO works out for itself.
  const Window first = window_of(node);
  const kit::Sizes pads = node.integers("pads");
  std::array<std::int64_t, 4> inner{x.size(0), node.input(3).size(0)};
  for (std::size_t axis = 0; axis < 2; ++axis) {
    const std::int64_t reach = first.dilations[axis] * (first.size[axis] - 1) + 1;
    inner[axis + 2] = (x.shape()[axis + 2] + pads[axis] + pads[axis + 2] - reach) / first.strides[axis] + 1;
  }
  const View image = temporary(inner);
  convolve(image, scaled, operand(node.input(3)), operand(node.input(4)), first);
  convolve(operand(node.output()), image, {}, {}, window_of(node, "next_")).opcode = Opcode::unfold;
}

void Assembler::add_super_bar(kit::Node node) {
  // Windows times weights is a 1 x 1 convolution over an image whose channels are the windows' elements.
  View windows = operand(node.input(0));
  std::rotate(windows.shape.begin() + 1, windows.shape.begin() + 3, windows.shape.begin() + 4);
  std::rotate(windows.strides.begin() + 1, windows.strides.begin() + 3, windows.strides.begin() + 4);
  View weights = operand(node.input(1));
  weights.shape = {weights.shape[0], windows.shape[1], 1, 1};
  weights.strides[1] = 1;
  convolve(operand(node.output()), windows, weights, operand(node.input(2)), {});
}

View Assembler::centred(kit::Node dequantize) {
  const kit::Tensor quantized = dequantize.input(0);
  if (!dequantize.input(2)) {
    return operand(quantized);
  }
  const View result = temporary(quantized.shape(), DType::int32);
  elementwise(Opcode::subtract, result, operand(quantized), along(operand(dequantize.input(2)), quantized.rank() - 1));
  return result;
}

void Assembler::add_quantized(const QuantizedConv& nodes) {
  // The model states the sums in floats, which neither wrap nor saturate.
  constexpr std::int64_t most_terms = std::numeric_limits<std::int32_t>::max() / (255 * 255);
  if (const std::int64_t terms = kit::product(nodes.conv.input(1).shape().subspan(1)); terms > most_terms) {
    kit::unsupported("a sum of ", terms, " terms may not fit in int32");
  }
  in_half_precision_ = false;
  const kit::Sizes shape = nodes.result.output().shape();
  const View sums = temporary(shape, DType::int32);
  const View image = centred(nodes.image);
  const View weights = centred(nodes.weights);
  convolve(sums, image, weights, {}, window_of(nodes.conv)).groups = nodes.conv.integer("group");

  const View floats = temporary(shape);
  elementwise(Opcode::multiply, floats, sums, along(operand(nodes.image.input(1)), 2));
  elementwise(Opcode::multiply, floats, floats, along(operand(nodes.weights.input(1)), 2));
  if (const kit::Tensor bias = nodes.conv.input(2)) {
    if (nodes.bias) {
      const View integers = centred(nodes.bias);
      elementwise(Opcode::multiply, operand(bias), integers, operand(nodes.bias.input(1)));
    }
    elementwise(Opcode::add, floats, floats, along(operand(bias), 2));
  }
  if (nodes.relu) {
    elementwise(Opcode::clamp, floats, floats).low = 0;
  }
  // QuantizeLinear rounds the quotient to float32 and then to an integer. One rounding would break ties otherwise.
  elementwise(Opcode::divide, floats, floats, along(operand(nodes.result.input(1)), 2));
  elementwise(Opcode::copy, sums, floats);
  const kit::Tensor zero_point = nodes.result.input(2);
  elementwise(zero_point ? Opcode::add : Opcode::copy, operand(nodes.result.output()), sums,
              along(operand(zero_point), 2));
}

}  // namespace foo
