// FOO's compiler: turns nodes with fixed sizes into a routine. It needs no device.
#pragma once

#include <map>

#include "instructions.hpp"
#include "tenon/kit/node.hpp"

namespace foo {

namespace kit = tenon::kit;

/// The domain of FOO's private operators.
inline constexpr const char* domain = "example.foo";

/// Why the assembler cannot write a node, whose sizes may be symbolic; empty if it can.
std::string refusal_of(kit::Node node);

/// Where the elements of a tensor lie: row-major, or NHWC with the channels padded to four.
View view_of(kit::Tensor tensor, std::int32_t memory, bool is_channels_last = false);
/// The bytes that a view of a whole tensor spans.
std::size_t bytes_of(const View& view);

class Assembler {
 public:
  /// For a node or a fused node, whose operands are dense unless `set_channels_last` says otherwise.
  Assembler(kit::Node whole, bool in_half_precision);

  void set_channels_last(kit::Tensor operand);
  /// For an operand with spare capacity.
  void set_strides(kit::Tensor operand, kit::Sizes strides);

  /// Any node that `refusal_of` lets through.
  void add(kit::Node node);
  /// The members Conv and Relu, as one instruction.
  void add_conv_relu(kit::Node conv, kit::Node relu);
  /// A Conv between DequantizeLinear and QuantizeLinear nodes, on integers. `bias` and `relu` may be absent.
  struct QuantizedConv {
    kit::Node image;
    kit::Node weights;
    kit::Node bias;
    kit::Node conv;
    kit::Node relu;
    kit::Node result;
  };
  void add_quantized(const QuantizedConv& nodes);

  Routine finish() { return std::move(routine_); }

 private:
  /// A value that is neither an input nor an output of the whole lives in scratch.
  View operand(kit::Tensor tensor);
  View temporary(kit::Sizes shape, tenon::DType dtype = tenon::DType::float32);
  /// The inputs broadcast to the output.
  Instruction& elementwise(Opcode opcode, const View& output, const View& first, const View& second = {},
                           const View& third = {});
  Instruction& convolve(const View& output, const View& image, const View& weights, const View& bias,
                        const Window& window);
  /// The integers of a DequantizeLinear node's input, less their zero point.
  View centred(kit::Node dequantize);
  void add_concat(kit::Node node);
  void add_super_foo(kit::Node node);
  void add_super_bar(kit::Node node);

  Routine routine_;
  std::map<const tenon_tensor*, View> views_;
  std::int32_t scratch_memory_;
  bool in_half_precision_;
};

}  // namespace foo
