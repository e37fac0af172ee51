// What ONNX Runtime's quantiser writes for operators that have no quantised form in ONNX.
#include <algorithm>
#include <numeric>

#include "graph_building.hpp"
#include "operators.hpp"

namespace tenon::ort_contrib {
namespace {

/// The input at `first`, which its scale and its zero point follow.
kit::Tensor dequantized_input(const kit::Builder& builder, kit::Node node, std::size_t first) {
  return builder.op("DequantizeLinear", {node.input(first), node.input(first + 1), node.input(first + 2)});
}

/// Gives the output, by the scale at `scale` and the zero point after it.
void give_quantized(const kit::Builder& builder, kit::Node node, kit::Tensor result, std::size_t scale, DType dtype) {
  const kit::Tensor given = node.input(scale + 1);
  const kit::Tensor zero_point = given ? given : builder.scalar(0, dtype);
  builder.replace(node.output(), builder.op("QuantizeLinear", {result, node.input(scale), zero_point}));
}

kit::Tensor transposed(const kit::Builder& builder, kit::Tensor value, const Integers& order) {
  return builder.op("Transpose", {value}, {{"perm", order}});
}

using Formula = kit::Tensor (*)(const kit::Builder&, kit::Node, kit::Tensor);

template <Formula Compute>
void decompose_unary(const kit::Builder& builder, kit::Node node) {
  give_quantized(builder, node, Compute(builder, node, dequantized_input(builder, node, 0)), 3, node.input(0).dtype());
}

kit::Tensor sigmoid(const kit::Builder& builder, kit::Node /*node*/, kit::Tensor x) {
  return builder.op("Sigmoid", {x});
}

kit::Tensor leaky_relu(const kit::Builder& builder, kit::Node node, kit::Tensor x) {
  return builder.op("LeakyRelu", {x}, {{"alpha", node.real("alpha")}});
}

kit::Tensor softmax(const kit::Builder& builder, kit::Node node, kit::Tensor x) {
  constexpr std::int64_t first_on_one_axis = 13;
  const std::vector<kit::Attribute> axis{{"axis", node.integer("axis")}};
  if (node.integer("opset") >= first_on_one_axis) {
    return builder.op("Softmax", {x}, axis);
  }
  const kit::Tensor rows = builder.op("Softmax", {builder.op("Flatten", {x}, axis)});
  return builder.op("Reshape", {rows, builder.op("Shape", {x})}, {{"allowzero", 1}});
}

kit::Tensor average(const kit::Builder& builder, kit::Node node, kit::Tensor image) {
  if (node.op() == "QLinearGlobalAveragePool") {
    return builder.op("GlobalAveragePool", {image});
  }
  std::vector<kit::Attribute> settings = window_settings(node);
  settings.emplace_back("ceil_mode", node.integer("ceil_mode"));
  settings.emplace_back("count_include_pad", node.integer("count_include_pad"));
  return builder.op("AveragePool", {image}, settings);
}

kit::Tensor average_in_any_layout(const kit::Builder& builder, kit::Node node, kit::Tensor image) {
  if (!node.flag("channels_last") || known_rank("a channels-last image", image) < 3) {
    return average(builder, node, image);
  }
  Integers there(image.rank());
  std::iota(there.begin(), there.end(), 0);
  Integers back = there;
  std::rotate(there.begin() + 1, there.end() - 1, there.end());
  std::rotate(back.begin() + 1, back.begin() + 2, back.end());
  return transposed(builder, average(builder, node, transposed(builder, image, there)), back);
}

void decompose_binary(const kit::Builder& builder, kit::Node node) {
  const kit::Tensor result = builder.op(node.op() == "QLinearAdd" ? "Add" : "Mul",
                                        {dequantized_input(builder, node, 0), dequantized_input(builder, node, 3)});
  give_quantized(builder, node, result, 6, node.input(0).dtype());
}

void decompose_where(const kit::Builder& builder, kit::Node node) {
  const kit::Tensor result =
      builder.op("Where", {node.input(0), dequantized_input(builder, node, 1), dequantized_input(builder, node, 4)});
  give_quantized(builder, node, result, 7, node.input(1).dtype());
}

void decompose_concat(const kit::Builder& builder, kit::Node node) {
  if (node.input_count() % 3 != 2) {
    kit::invalid("each tensor must come with a scale and a zero point, got ", node.input_count() - 2, " operands");
  }
  std::vector<kit::Tensor> parts;
  for (std::size_t first = 2; first < node.input_count(); first += 3) {
    parts.push_back(dequantized_input(builder, node, first));
  }
  const kit::Tensor joined = builder.op("Concat", parts, {{"axis", node.integer("axis")}});
  give_quantized(builder, node, joined, 0, node.input(1).dtype());
}

void decompose_gemm(const kit::Builder& builder, kit::Node node) {
  const auto matrix = [&](std::size_t input, const char* flag) {
    return node.flag(flag) ? transposed(builder, node.input(input), {1, 0}) : node.input(input);
  };
  const kit::Tensor sums =
      builder.op("MatMulInteger", {matrix(0, "transA"), matrix(3, "transB"), node.input(2), node.input(5)});
  const kit::Tensor scale =
      builder.op("Mul", {builder.op("Mul", {node.input(1), builder.scalar(node.real("alpha"))}), node.input(4)});
  const kit::Tensor result =
      builder.op("Mul", {builder.cast(plus(builder, sums, node.input(6)), DType::float32), scale});
  if (node.input(7)) {
    give_quantized(builder, node, result, 7, node.input(0).dtype());
  } else {
    builder.replace(node.output(), result);
  }
}

/// A weight is [directions, inputs, gates]. Its scale and zero point are by direction, or by direction and gate.
kit::Tensor recurrent_weight(const kit::Builder& builder, kit::Node node, std::size_t input, std::size_t scale) {
  const auto by_gate = [&](kit::Tensor parameter) {
    return builder.op("Reshape", {builder.cast(parameter, DType::float32), builder.integers({0, -1, 1})});
  };
  const kit::Tensor levels = builder.cast(transposed(builder, node.input(input), {0, 2, 1}), DType::float32);
  const kit::Tensor weights =
      builder.op("Mul", {builder.op("Sub", {levels, by_gate(node.input(scale + 1))}), by_gate(node.input(scale))});
  // The Reshape refuses parameters that would broadcast the weight to a larger shape.
  return builder.op("Reshape", {weights, builder.op("Shape", {levels})});
}

void decompose_lstm(const kit::Builder& builder, kit::Node node) {
  std::vector<kit::Attribute> settings{{"direction", std::string(node.text("direction"))},
                                       {"hidden_size", node.integer("hidden_size")},
                                       {"input_forget", node.integer("input_forget")}};
  if (node.has("clip")) {
    settings.emplace_back("clip", node.real("clip"));
  }
  if (node.has("activations")) {
    const std::vector<std::string_view> names = node.texts("activations");
    settings.emplace_back("activations", std::vector<std::string>(names.begin(), names.end()));
  }
  for (const char* name : {"activation_alpha", "activation_beta"}) {
    if (node.has(name)) {
      settings.emplace_back(name, node.reals(name));
    }
  }
  const kit::Tensor rounded =
      builder.op("DequantizeLinear", builder.node("", "DynamicQuantizeLinear", {node.input(0)}, {}, 3));
  const std::vector<kit::Tensor> results =
      builder.node("", "LSTM",
                   {rounded, recurrent_weight(builder, node, 1, 8), recurrent_weight(builder, node, 2, 10),
                    node.input(3), node.input(4), node.input(5), node.input(6), node.input(7)},
                   settings, 3);
  for (std::size_t output = 0; output < results.size(); ++output) {
    builder.replace(node.output(output), results[output]);
  }
}

/// Rows are dequantized after they are looked up, so that the tables stay 8 bits wide.
void decompose_quantized_embedding(const kit::Builder& builder, kit::Node node) {
  enum Input : std::uint8_t { tokens, segments, word_table, position_table, segment_table, gamma, beta, mask };
  // The five scales follow the mask in the order of their operands, and the zero points follow those.
  constexpr std::size_t to_scale = 6;
  constexpr std::size_t to_zero_point = 11;
  const auto dequantized = [&](Input operand, kit::Tensor integers) {
    const kit::Tensor scale = node.input(operand + to_scale);
    if (!scale || (scale.is_sized() && scale.count() != 1)) {
      kit::invalid("each embedding, gamma and beta must have one scale");
    }
    return builder.op("DequantizeLinear", {integers, scale, node.input(operand + to_zero_point)});
  };
  const auto rows = [&](Input table, kit::Tensor indices) {
    return dequantized(table, builder.op("Gather", {node.input(table), indices}));
  };
  if (static_cast<bool>(node.input(segments)) != static_cast<bool>(node.input(segment_table))) {
    kit::invalid("segment_ids and segment_embedding must be given together");
  }
  const kit::Tensor ids = node.input(tokens);
  kit::Tensor sum =
      plus(builder, rows(word_table, ids), rows(position_table, positions(builder, size_of(builder, ids, 1))));
  if (node.input(segments)) {
    sum = plus(builder, sum, rows(segment_table, node.input(segments)));
  }
  builder.replace(node.output(),
                  builder.op("LayerNormalization",
                             {sum, dequantized(gamma, node.input(gamma)), dequantized(beta, node.input(beta))},
                             {{"epsilon", node.real("epsilon")}}));
  if (node.output(1)) {
    const kit::Tensor kept = node.input(mask) ? node.input(mask) : builder.op("Sub", {ids, ids});
    builder.replace(node.output(1), builder.op("ReduceSum", {kept, builder.integers({1})}, {{"keepdims", 0}}));
  }
}

/// These stand in for the standard operators of their names, in opsets that lack types of 4 and 16 bits.
void decompose_to_standard(const kit::Builder& builder, kit::Node node) {
  builder.replace(node.output(),
                  builder.op(std::string(node.op()).c_str(), {node.input(0), node.input(1), node.input(2)},
                             {{"axis", node.integer("axis")}}));
}

template <Formula Compute>
kit::Definition quantized_unary(const char* name) {
  return kit::Definition(domain, name,
                         "x: T, x_scale: float32, x_zero_point?: T, y_scale: float32, y_zero_point?: T "
                         "-> y: T where T: int8|uint8")
      .decomposition(decompose_unary<Compute>);
}

}  // namespace

void add_quantized(kit::Registry& registry) {
  for (const char* name : {"QuantizeLinear", "DequantizeLinear"}) {
    registry.add(kit::Definition(domain, name, "x: any, scale: float, zero_point?: any -> y: any")
                     .attribute("axis", 1)
                     .decomposition(decompose_to_standard));
  }
  registry.add(quantized_unary<sigmoid>("QLinearSigmoid"));
  registry.add(quantized_unary<leaky_relu>("QLinearLeakyRelu").attribute("alpha", 0.01F));
  registry.add(quantized_unary<softmax>("QLinearSoftmax").attribute("axis", -1).required("opset", TENON_ATTRIBUTE_INT));
  registry.add(quantized_unary<average_in_any_layout>("QLinearGlobalAveragePool").attribute("channels_last", 0));
  registry.add(quantized_unary<average_in_any_layout>("QLinearAveragePool")
                   .attribute("channels_last", 0)
                   .attribute("auto_pad", "NOTSET")
                   .attribute("ceil_mode", 0)
                   .attribute("count_include_pad", 0)
                   .required("kernel_shape", TENON_ATTRIBUTE_INTS)
                   .optional("strides", TENON_ATTRIBUTE_INTS)
                   .optional("pads", TENON_ATTRIBUTE_INTS));
  for (const char* name : {"QLinearAdd", "QLinearMul"}) {
    registry.add(kit::Definition(domain, name,
                                 "a: T, a_scale: float32, a_zero_point?: T, b: T, b_scale: float32, b_zero_point?: T, "
                                 "c_scale: float32, c_zero_point?: T -> c: T where T: int8|uint8")
                     .decomposition(decompose_binary));
  }
  registry.add(kit::Definition(domain, "QLinearWhere",
                               "condition: bool, x: T, x_scale: float32, x_zero_point: T, y: T, y_scale: float32, "
                               "y_zero_point: T, z_scale: float32, z_zero_point: T -> z: T where T: int8|uint8")
                   .decomposition(decompose_where));
  registry.add(kit::Definition(domain, "QLinearConcat",
                               "y_scale: float32, y_zero_point: T, inputs...: int8|uint8|float32 "
                               "-> y: T where T: int8|uint8")
                   .required("axis", TENON_ATTRIBUTE_INT)
                   .decomposition(decompose_concat));
  registry.add(kit::Definition(domain, "QGemm",
                               "a: A, a_scale: float32, a_zero_point: A, b: B, b_scale: float32, b_zero_point: B, "
                               "c?: int32, y_scale?: float32, y_zero_point?: int8|uint8 -> y: int8|uint8|float32 "
                               "where A: int8|uint8, B: int8|uint8")
                   .attribute("alpha", 1.0F)
                   .attribute("transA", 0)
                   .attribute("transB", 0)
                   .decomposition(decompose_gemm));
  registry.add(kit::Definition(domain, "QEmbedLayerNormalization",
                               "input_ids: int32, segment_ids?: int32, word_embedding: Q, position_embedding: Q, "
                               "segment_embedding?: Q, gamma: Q, beta: Q, mask?: int32, word_scale: T, "
                               "position_scale: T, segment_scale?: T, gamma_scale: T, beta_scale: T, "
                               "word_zero_point: Q, position_zero_point: Q, segment_zero_point?: Q, "
                               "gamma_zero_point: Q, beta_zero_point: Q -> output: T, mask_index?: int32 "
                               "where T: float32, Q: int8|uint8")
                   .attribute("epsilon", 1e-12F)
                   // The quantiser copies this one from EmbedLayerNormalization.
                   .optional("mask_index_type", TENON_ATTRIBUTE_INT)
                   .decomposition(decompose_quantized_embedding));
  registry.add(kit::Definition(domain, "DynamicQuantizeLSTM",
                               "input: T, weight: Q, recurrence: Q, bias?: T, sequence_lens?: int32, initial_h?: T, "
                               "initial_c?: T, peepholes?: T, weight_scale: T, weight_zero_point: Q, "
                               "recurrence_scale: T, recurrence_zero_point: Q -> output?: T, last_h?: T, last_c?: T "
                               "where T: float32, Q: int8|uint8")
                   .attribute("direction", "forward")
                   .attribute("input_forget", 0)
                   .required("hidden_size", TENON_ATTRIBUTE_INT)
                   .optional("clip", TENON_ATTRIBUTE_FLOAT)
                   .optional("activations", TENON_ATTRIBUTE_STRINGS)
                   .optional("activation_alpha", TENON_ATTRIBUTE_FLOATS)
                   .optional("activation_beta", TENON_ATTRIBUTE_FLOATS)
                   .decomposition(decompose_lstm));
}

}  // namespace tenon::ort_contrib
