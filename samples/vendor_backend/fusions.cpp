// Fusions, for which the host derives every shape: Conv with Relu, and the int8 convolutions of a QDQ model.
#include "backend.hpp"
#include "tenon/kit/pattern.hpp"

namespace foo {
namespace {

using tenon::DType;

bool is_byte(kit::Tensor tensor) { return tensor.dtype() == DType::int8 || tensor.dtype() == DType::uint8; }

/// One float32 scale for the tensor or, where that is allowed, one for each index of its first axis.
bool has_plain_scale(kit::Node node, bool may_be_per_filter) {
  const kit::Tensor scale = node.input(1);
  const bool is_single = scale.is_sized() && scale.rank() <= 1 && scale.count() == 1;
  const bool is_per_filter =
      scale.rank() == 1 && node.integer("block_size") == 0 && node.has("axis") && node.integer("axis") == 0;
  return scale.dtype() == DType::float32 && (is_single || (may_be_per_filter && is_per_filter));
}

/// A `precision` of 0 stands for the type of the scale.
bool divides_in_float32(kit::Node quantize) {
  return !quantize.has("precision") || quantize.integer("precision") <= TENON_FLOAT32;
}

/// The DequantizeLinear node that makes an input for this convolution alone.
kit::Node dequantizer(const kit::Graph& graph, kit::Node conv, std::size_t input) {
  const kit::Tensor value = conv.input(input);
  const kit::Node node = value ? graph.producer(value) : kit::Node();
  return node.is("DequantizeLinear") && graph.sole_consumer(value) == conv && has_plain_scale(node, input > 0)
             ? node
             : kit::Node();
}

void propose(const kit::Graph& graph, kit::Fusion fusion) {
  const kit::Refusal refusal = graph.fuse(std::move(fusion));
  if (!refusal.empty()) {
    graph.host().log(TENON_LOG_INFO, kit::message("a fusion of foo was refused: ", refusal));
  }
}

void fuse_quantized_conv(const kit::Graph& graph, kit::Node conv) {
  const kit::Node image = dequantizer(graph, conv, 0);
  const kit::Node weights = dequantizer(graph, conv, 1);
  const kit::Node bias = dequantizer(graph, conv, 2);
  const kit::Node next = graph.sole_consumer(conv.output());
  const kit::Node relu = next.is("Relu") ? next : kit::Node();
  const kit::Node result = relu ? graph.sole_consumer(relu.output()) : next;
  const bool has_byte_inputs =
      image && weights && image != weights && is_byte(image.input(0)) && is_byte(weights.input(0));
  const bool has_byte_output = result.is("QuantizeLinear") && result.input(0) == (relu ? relu : conv).output() &&
                               is_byte(result.output()) && has_plain_scale(result, false) && divides_in_float32(result);
  if (!has_byte_inputs || !has_byte_output || (bias && bias.input(0).dtype() != DType::int32)) {
    return;
  }
  std::vector<kit::Node> members{image, weights, conv, result, bias, relu};
  std::erase(members, kit::Node());
  const auto prepare = [has_bias = static_cast<bool>(bias),
                        has_relu = static_cast<bool>(relu)](const kit::Preparation& fused) {
    Assembler assembler(fused, false);
    assembler.add_quantized({.image = fused.member(0),
                             .weights = fused.member(1),
                             .bias = has_bias ? fused.member(4) : kit::Node(),
                             .conv = fused.member(2),
                             .relu = has_relu ? fused.member(fused.member_count() - 1) : kit::Node(),
                             .result = fused.member(3)});
    return launcher(fused, assembler.finish());
  };
  propose(graph,
          {"Int8Conv", members, kit::boundary_of(graph, members).inputs, {result.output()}, {.prepare = prepare}});
}

}  // namespace

void fuse_conv_relu(const kit::Graph& graph, const Backend& backend) {
  const auto prepare = [&backend](const kit::Preparation& fused) {
    Assembler assembler(fused, backend.in_half_precision);
    keep_channels_last(fused, assembler);
    assembler.add_conv_relu(fused.member(0), fused.member(1));
    return launcher(fused, assembler.finish());
  };
  graph.for_each_node([&](kit::Node conv) {
    const std::vector<kit::Node> chain = kit::match_chain(graph, conv, {"Conv", "Relu"});
    if (!chain.empty() && refusal_of(conv).empty()) {
      propose(graph, {"ConvRelu",
                      chain,
                      {conv.input(0), conv.input(1), conv.input(2)},
                      {chain[1].output()},
                      {.prepare = prepare}});
    }
  });
}

void fuse_quantized_convs(const kit::Graph& graph) {
  graph.for_each_node([&](kit::Node node) {
    if (node.is("Conv") && refusal_of(node).empty()) {
      fuse_quantized_conv(graph, node);
    }
  });
}

}  // namespace foo
