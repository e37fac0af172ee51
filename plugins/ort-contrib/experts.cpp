// MoE and QMoE: routing and activations in standard operators, around grouped matmuls that read only the chosen
// experts.
#include <algorithm>
#include <array>
#include <limits>

#include "axes.hpp"
#include "operators.hpp"

namespace tenon::ort_contrib {
namespace experts {
namespace {

constexpr std::size_t router_logits = 1;
constexpr std::size_t router_weights = 14;

/// One of an expert's linear layers, for all experts at once. A MoE has only the weights and the bias.
struct Layer {
  std::string name;
  kit::Tensor weights;
  kit::Tensor bias;
  kit::Tensor scales = {};
  kit::Tensor zero_points = {};
  kit::Tensor global_scale = {};
  std::int64_t bits = 8;  ///< 8 for any weights that have an element each.
  std::size_t weights_input = 0;
};

/// An expert computes fc2(activation(fc1(x))), and multiplies the activation by fc3(x) if it has that layer.
struct Layers {
  Layer fc1;
  Layer fc2;
  Layer fc3;
};

bool is_quantized(kit::Node node) { return node.op() == "QMoE"; }
bool is_float4(kit::Node node) { return is_quantized(node) && node.text("quant_type").ends_with("fp4"); }

Layer layer_of(kit::Node node, std::size_t index) {
  Layer layer{.name = kit::message("fc", index + 1), .weights_input = 2 + (index * (is_quantized(node) ? 3 : 2))};
  layer.weights = node.input(layer.weights_input);
  layer.bias = node.input(layer.weights_input + (is_quantized(node) ? 2 : 1));
  if (is_quantized(node)) {
    const std::string own_bits = layer.name + "_expert_weight_bits";
    layer.scales = node.input(layer.weights_input + 1);
    layer.zero_points = node.input(11 + index);
    layer.global_scale = index < 2 && is_float4(node) ? node.input(15 + index) : kit::Tensor();
    layer.bits = node.integer(node.has(own_bits.c_str()) ? own_bits.c_str() : "expert_weight_bits");
  }
  return layer;
}

Layers layers_of(kit::Node node) { return {layer_of(node, 0), layer_of(node, 1), layer_of(node, 2)}; }

/// Whether fc1 makes both the gate and what it multiplies.
bool is_fused(kit::Node node) { return node.text("activation_type").ends_with("glu") && !layer_of(node, 2).weights; }

void validate_quantization(kit::Node node, const Layer& layer) {
  const std::string_view type = node.text("quant_type");
  if (type != "int" && type != "fp4" && type != "nvfp4") {
    kit::unsupported("quant_type must be int, fp4 or nvfp4, got \"", type, "\"");
  }
  if (node.integer("weights_prepacked") > 0) {
    kit::unsupported("weights_prepacked is not supported");
  }
  if (layer.bits != 4 && (type != "int" || (layer.bits != 2 && layer.bits != 3 && layer.bits != 8))) {
    kit::invalid("the weights of ", layer.name, " cannot be ", type, " of ", layer.bits, " bits");
  }
  if (!layer.scales || (type != "int" && !layer.global_scale)) {
    kit::invalid("the input ", layer.name, layer.scales ? "_global_scale" : "_scales", " is required");
  }
}

void validate(kit::Node node) {
  constexpr std::array<std::string_view, 7> activations{"relu", "relu2", "gelu", "silu", "identity", "swiglu", "geglu"};
  if (std::ranges::count(activations, node.text("activation_type")) == 0) {
    kit::invalid("activation_type must be relu, relu2, gelu, silu, identity, swiglu or geglu, got \"",
                 node.text("activation_type"), "\"");
  }
  const auto [fc1, fc2, fc3] = layers_of(node);
  if (const std::int64_t fusion = node.integer("swiglu_fusion"); fusion < 0 || fusion > 2) {
    kit::invalid("swiglu_fusion must be 0, 1 or 2, got ", fusion);
  }
  if (fc3.weights && node.flag("swiglu_fusion") && node.text("activation_type").ends_with("glu")) {
    kit::invalid("with swiglu_fusion, fc3 is part of fc1 and must be omitted");
  }
  if (fc3.bias && !fc3.weights) {
    kit::invalid("fc3_experts_bias needs fc3_experts_weights");
  }
  if (node.integer("k") < 1 || (node.flag("use_sparse_mixer") && node.integer("k") != 2)) {
    kit::invalid("k must be positive, and 2 with use_sparse_mixer, got ", node.integer("k"));
  }
  for (const Layer& layer : {fc1, fc2, fc3}) {
    if (is_quantized(node) && layer.weights) {
      validate_quantization(node, layer);
    }
  }
  decline_inputs(
      node, {{17, "fc1_act_scale"}, {18, "fc2_act_scale"}, {19, "fc1_act_block_scale"}, {20, "fc2_act_block_scale"}});
}

/// The grouped matmuls check the rest.
void infer(const kit::Rule& rule) {
  const kit::Shape input = rule.shape(0);
  if (input.size() != 2 && input.size() != 3) {
    kit::invalid("input must have rank 2 or 3, got ", input.size());
  }
  const kit::Shape logits = rule.require_rank("router_probs", router_logits, 2);
  rule.require_equal("the rows of router_probs and the input's tokens", logits[0],
                     input.size() == 3 ? input[0] * input[1] : input[0]);
  rule.require_at_least("the number of experts", logits[1], rule.integer("k"));
  if (rule.input(router_weights)) {
    const kit::Shape weights = rule.require_rank("router_weights", router_weights, 2);
    rule.require_equal("the rows of router_weights and router_probs", weights[0], logits[0]);
    rule.require_equal("the columns of router_weights and router_probs", weights[1], logits[1]);
  }
  const auto weight_count = [&](const Layer& layer) {
    const kit::Shape sizes = rule.require_rank((layer.name + "_experts_weights").c_str(), layer.weights_input, 3);
    rule.require_equal(("the experts of " + layer.name + " and of router_probs").c_str(), sizes[0], logits[1]);
    return sizes[1] * sizes[2] * 8 / layer.bits;
  };
  const auto [fc1, fc2, fc3] = layers_of(rule);
  const kit::Dim first_count = weight_count(fc1);
  rule.require_equal(
      is_fused(rule) ? "an expert's weights in fc1 and twice those in fc2" : "an expert's weights in fc1 and fc2",
      first_count, weight_count(fc2) * (is_fused(rule) ? 2 : 1));
  if (fc3.weights) {
    rule.require_equal("an expert's weights in fc3 and fc2", weight_count(fc3), weight_count(fc2));
  }
  rule.set_shape(0, input);
}

/// Older files declare each matrix as [inputs, outputs], though it is stored the other way.
void correct_old_shapes(const kit::Builder& builder, kit::Node node, Layers& layers) {
  const std::int64_t hidden = node.input(0).rank() > 0 ? node.input(0).size(-1) : 0;
  const kit::Tensor down = layers.fc2.weights;
  if (hidden <= 0 || is_float4(node) || !down.is_sized() || !layers.fc1.weights.is_sized()) {
    return;
  }
  const std::int64_t inner = down.size(1) * down.size(2) * 8 / layers.fc2.bits / hidden;
  if (hidden != inner ? down.size(1) != inner : !is_fused(node) || layers.fc1.weights.size(1) != hidden) {
    return;
  }
  const auto correct = [&](Layer& layer, std::int64_t outputs) {
    layer.weights =
        layer.weights ? builder.op("Reshape", {layer.weights, builder.integers({0, outputs, -1})}) : layer.weights;
  };
  correct(layers.fc1, is_fused(node) ? 2 * inner : inner);
  correct(layers.fc2, hidden);
  correct(layers.fc3, inner);
}

/// Both are [tokens, k].
struct Routing {
  kit::Tensor experts;
  kit::Tensor weights;
};

/// Phi-3.5-MoE's SparseMixer: each of the two experts is weighed in a softmax with the logits that come close to its
/// own.
kit::Tensor mix_sparsely(const kit::Builder& builder, kit::Tensor logits, kit::Tensor top, kit::Tensor chosen) {
  constexpr float jitter = 0.01F;
  const kit::Tensor best = unsqueeze(builder, top, {2});
  const kit::Tensor all = unsqueeze(builder, logits, {1});
  const kit::Tensor gaps = builder.op("Sub", {best, all});
  const kit::Tensor relative = builder.op("Div", {gaps, builder.op("Max", {builder.op("Abs", {all}), best})});
  const kit::Tensor is_far = builder.op("Greater", {relative, builder.scalar(2 * jitter)});
  // The second softmax leaves out the first expert, and the first leaves out none.
  const kit::Tensor first = axes::slice(builder, chosen, 1, builder.integers({0}), builder.integers({1}));
  const kit::Tensor taken =
      builder.op("Pad", {first, builder.integers({0, 1, 0, 0}), builder.scalar(std::int64_t{-1})});
  const kit::Tensor is_taken =
      builder.op("Equal", {unsqueeze(builder, taken, {2}), positions(builder, size_of(builder, logits, 1))});
  const kit::Tensor terms = builder.op("Where", {builder.op("Or", {is_far, is_taken}), builder.scalar(0.0F),
                                                 builder.op("Exp", {builder.op("Neg", {gaps})})});
  return builder.op("Reciprocal", {builder.op("ReduceSum", {terms, builder.integers({2})}, {{"keepdims", 0}})});
}

Routing route(const kit::Builder& builder, kit::Node node) {
  const kit::Tensor logits = builder.cast(node.input(router_logits), DType::float32);
  const std::vector<kit::Tensor> top = builder.node("", "TopK", {logits, builder.integers({node.integer("k")})}, {}, 2);
  const auto of_chosen = [&](kit::Tensor all) { return builder.op("GatherElements", {all, top[1]}, {{"axis", 1}}); };
  const bool normalizes = node.flag("normalize_routing_weights");
  if (node.input(router_weights)) {
    const kit::Tensor given = of_chosen(builder.cast(node.input(router_weights), DType::float32));
    const kit::Tensor sum = builder.op("ReduceSum", {given, builder.integers({1})});
    const kit::Tensor divisor =
        builder.op("Where", {builder.op("Equal", {sum, builder.scalar(0.0F)}), builder.scalar(1.0F), sum});
    return {top[1], normalizes ? builder.op("Div", {given, divisor}) : given};
  }
  if (node.flag("use_sparse_mixer")) {
    return {top[1], mix_sparsely(builder, logits, top[0], top[1])};
  }
  return {top[1], normalizes ? builder.op("Softmax", {top[0]}) : of_chosen(builder.op("Softmax", {logits}))};
}

/// From [rows, inputs] and [rows, choices] to [rows, choices, outputs].
kit::Tensor project(const kit::Builder& builder, kit::Node node, const Layer& layer, kit::Tensor rows,
                    kit::Tensor chosen) {
  if (!is_quantized(node)) {
    return builder.op("GroupedMatMul", {rows, layer.weights, chosen, layer.bias}, {{"transB", 1}});
  }
  const kit::Tensor bias = layer.bias ? builder.cast(layer.bias, DType::float32) : layer.bias;
  const std::int64_t block_size = is_float4(node) ? 0 : std::max<std::int64_t>(node.integer("block_size"), 0);
  return builder.node(parts_domain, "GroupedMatMulNBits",
                      {rows, layer.weights, chosen, bias, layer.scales, layer.zero_points, layer.global_scale},
                      {{"bits", layer.bits},
                       {"block_size", block_size},
                       {"is_float4", is_float4(node)},
                       {"accuracy_level", node.integer("accuracy_level")}})[0];
}

kit::Tensor swiglu(const kit::Builder& builder, kit::Node node, kit::Tensor gate, kit::Tensor linear) {
  const auto number = [&](float value) { return builder.scalar(value, gate.dtype()); };
  const float limit = node.real("swiglu_limit");
  const bool is_limited = limit < std::numeric_limits<float>::infinity();
  const auto at_most = [&](kit::Tensor value) {
    return is_limited ? builder.op("Min", {value, number(limit)}) : value;
  };
  const bool limits_late = node.flag("swiglu_limit_after_activation");
  const kit::Tensor opened = limits_late ? gate : at_most(gate);
  const float alpha = node.real("activation_alpha");
  const kit::Tensor scaled = alpha != 1 ? builder.op("Mul", {opened, number(alpha)}) : opened;
  const kit::Tensor swish = builder.op("Mul", {opened, builder.op("Sigmoid", {scaled})});
  const kit::Tensor bounded = is_limited ? builder.op("Clip", {linear, number(-limit), number(limit)}) : linear;
  const float beta = node.real("activation_beta");
  return builder.op(
      "Mul", {limits_late ? at_most(swish) : swish, beta != 0 ? builder.op("Add", {bounded, number(beta)}) : bounded});
}

/// `linear` may be omitted, unless the activation is a gated one.
kit::Tensor activate(const kit::Builder& builder, kit::Node node, kit::Tensor gate, kit::Tensor linear) {
  const std::string_view name = node.text("activation_type");
  if (name == "swiglu") {
    return swiglu(builder, node, gate, linear);
  }
  kit::Tensor result = gate;
  if (name.starts_with("relu")) {
    result = builder.op("Relu", {gate});
    result = name == "relu2" ? builder.op("Mul", {result, result}) : result;
  } else if (name == "gelu" || name == "geglu") {
    result = builder.op("Gelu", {gate}, {{"approximate", "tanh"}});
  } else if (name == "silu") {
    result = builder.op("Mul", {gate, builder.op("Sigmoid", {gate})});
  }
  return linear ? builder.op("Mul", {result, linear}) : result;
}

/// The activations of each token's experts, as [tokens, k, inner].
kit::Tensor expand(const kit::Builder& builder, kit::Node node, const Layers& layers, kit::Tensor rows,
                   kit::Tensor chosen) {
  const kit::Tensor first = project(builder, node, layers.fc1, rows, chosen);
  if (!is_fused(node)) {
    return activate(builder, node, first,
                    layers.fc3.weights ? project(builder, node, layers.fc3, rows, chosen) : kit::Tensor());
  }
  if (node.integer("swiglu_fusion") == 2) {
    const std::vector<kit::Tensor> halves = builder.node("", "Split", {first}, {{"axis", 2}, {"num_outputs", 2}}, 2);
    return activate(builder, node, halves[0], halves[1]);
  }
  // Files from before swiglu_fusion leave it at 0, and interleave.
  const auto every_other = [&](std::int64_t start) {
    return axes::slice(builder, first, 2, builder.integers({start}), builder.integers({axes::past_the_last}), 2);
  };
  return activate(builder, node, every_other(0), every_other(1));
}

void decompose(const kit::Builder& builder, kit::Node node) {
  const kit::Tensor input = node.input(0);
  const DType computed = is_quantized(node) ? DType::float32 : input.dtype();
  Layers layers = layers_of(node);
  correct_old_shapes(builder, node, layers);
  const auto as_rows = [&](kit::Tensor value) { return builder.op("Flatten", {value}, {{"axis", -1}}); };
  const Routing routing = route(builder, node);
  const kit::Tensor inner = expand(builder, node, layers, as_rows(builder.cast(input, computed)), routing.experts);
  const kit::Tensor answers =
      project(builder, node, layers.fc2, as_rows(inner), builder.op("Flatten", {routing.experts}, {{"axis", 2}}));
  const kit::Tensor by_token =
      axes::reshape(builder, answers, {builder.op("Shape", {routing.experts}), axes::size(builder, input, -1)});
  const kit::Tensor mixed =
      builder.op("MatMul", {unsqueeze(builder, builder.cast(routing.weights, computed), {1}), by_token});
  builder.replace(node.output(),
                  builder.cast(axes::reshape(builder, mixed, {builder.op("Shape", {input})}), input.dtype()));
}

kit::Definition definition(const char* name, const std::string& signature) {
  return kit::Definition(domain, name, signature)
      .attribute("k", 1)
      .attribute("normalize_routing_weights", 0)
      .attribute("use_sparse_mixer", 0)
      .attribute("activation_type", "relu")
      .attribute("activation_alpha", 1.0F)
      .attribute("activation_beta", 0.0F)
      .attribute("swiglu_fusion", 0)
      .attribute("swiglu_limit", std::numeric_limits<float>::infinity())
      .attribute("swiglu_limit_after_activation", 0)
      .validator(validate)
      .rule(infer)
      .decomposition(decompose);
}

}  // namespace
}  // namespace experts

void add_experts(kit::Registry& registry) {
  registry.add(experts::definition("MoE",
                                   "input: T, router_probs: T, fc1_experts_weights: T, fc1_experts_bias?: T, "
                                   "fc2_experts_weights: T, fc2_experts_bias?: T, fc3_experts_weights?: T, "
                                   "fc3_experts_bias?: T -> output: T where T: float32|float16|bfloat16"));
  registry.add(
      experts::definition("QMoE",
                          "input: T, router_probs: T, fc1_experts_weights: W, fc1_scales?: S, fc1_experts_bias?: T, "
                          "fc2_experts_weights: W, fc2_scales?: S, fc2_experts_bias?: T, fc3_experts_weights?: W, "
                          "fc3_scales?: S, fc3_experts_bias?: T, fc1_zero_points?: W, fc2_zero_points?: W, "
                          "fc3_zero_points?: W, router_weights?: T, fc1_global_scale?: float32, "
                          "fc2_global_scale?: float32, fc1_act_scale?: float32, fc2_act_scale?: float32, "
                          "fc1_act_block_scale?: S, fc2_act_block_scale?: S -> output: T "
                          "where T: float32|float16|bfloat16, W: uint8|float8_e4m3fn, "
                          "S: float32|float16|bfloat16|float8_e8m0|float8_e4m3fn")
          .attribute("expert_weight_bits", 4)
          .optional("fc1_expert_weight_bits", TENON_ATTRIBUTE_INT)
          .optional("fc2_expert_weight_bits", TENON_ATTRIBUTE_INT)
          .optional("fc3_expert_weight_bits", TENON_ATTRIBUTE_INT)
          .attribute("block_size", 0)
          .attribute("quant_type", "int")
          .attribute("weights_prepacked", -1)
          .attribute("accuracy_level", 0));
}

}  // namespace tenon::ort_contrib
