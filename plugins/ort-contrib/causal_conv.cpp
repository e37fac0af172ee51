// The short convolutions of Mamba, LFM2 and Gated DeltaNet layers, as ONNX's CausalConvWithState.
#include "axes.hpp"
#include "operators.hpp"
#include "packed_sequences.hpp"
#include "state_window.hpp"

namespace tenon::ort_contrib {
namespace causal_conv {
namespace {

/// Gives the output and the state.
std::vector<kit::Tensor> convolve(const kit::Builder& builder, kit::Node node, kit::Tensor input, kit::Tensor bias,
                                  kit::Tensor past) {
  return builder.node("", "CausalConvWithState", {input, node.input(1), bias, past},
                      {{"activation", std::string(node.text("activation"))}, {"dilation", node.integer("dilation")}},
                      2);
}

/// The states after each of the last tokens, as [window, batch, channels, state]. Slots before the first token are 0.
kit::Tensor last_states(const kit::Builder& builder, kit::Tensor input, kit::Tensor past, kit::Tensor present,
                        std::int64_t window) {
  const kit::Tensor zero = builder.scalar(0.0F, input.dtype());
  const kit::Tensor before = past ? past : builder.op("Expand", {zero, builder.op("Shape", {present})});
  const kit::Tensor history = builder.op("Concat", {before, input}, {{"axis", 2}});
  const kit::Tensor one = builder.scalar(std::int64_t{1});
  const kit::Tensor end = builder.op("Add", {size_of(builder, input, 2), one});
  const kit::Tensor tokens_seen = builder.op("Range", {builder.op("Sub", {end, builder.scalar(window)}), end, one});
  const kit::Tensor starts = unsqueeze(builder, builder.op("Max", {tokens_seen, builder.scalar(std::int64_t{0})}), {1});
  const kit::Tensor places = builder.op("Add", {starts, positions(builder, size_of(builder, present, 2))});
  const kit::Tensor states =
      axes::transpose(builder, builder.op("Gather", {history, places}, {{"axis", 2}}), {2, 0, 1, 3});
  const kit::Tensor is_reached = builder.op("GreaterOrEqual", {unsqueeze(builder, tokens_seen, {1, 2, 3}), one});
  return builder.op("Where", {is_reached, states, zero});
}

void decline_extensions(kit::Node node) {
  decline_state_updates(node);
  for (const char* name : {"state_length", "input_channel_offset", "input_channels"}) {
    decline_flag(node, name);
  }
  if (node.integer("ndim") != 1) {
    kit::unsupported("ndim must be 1, got ", node.integer("ndim"));
  }
  if (const std::int64_t layout = node.integer("state_channels_last");
      layout != -1 && layout != node.integer("channels_last")) {
    kit::unsupported("state_channels_last must follow channels_last");
  }
}

void decompose(const kit::Builder& builder, kit::Node node) {
  decline_extensions(node);
  const std::int64_t window = state_window(node);
  const bool is_channels_last = node.flag("channels_last");
  const auto channels_first = [&](kit::Tensor value) {
    if (!value || !is_channels_last) {
      return value;
    }
    const kit::Tensor flat =
        axes::reshape(builder, value, {axes::sizes(builder, value, 0, 2), axes::size(builder, node.input(1), 0)});
    return axes::transpose(builder, flat, {0, 2, 1});
  };
  const auto as_given = [&](kit::Tensor value, const Integers& order) {
    if (!is_channels_last) {
      return value;
    }
    const kit::Tensor flat = axes::transpose(builder, value, order);
    return axes::reshape(builder, flat, {axes::sizes(builder, flat, 0, -1), axes::sizes(builder, node.input(0), 2)});
  };
  const kit::Tensor input = channels_first(node.input(0));
  const kit::Tensor past = channels_first(latest_state(builder, node.input(3), window));
  const std::vector<kit::Tensor> results = convolve(builder, node, input, node.input(2), past);
  builder.replace(node.output(0), as_given(results[0], {0, 2, 1}));
  builder.replace(node.output(1), window > 0
                                      ? as_given(last_states(builder, input, past, results[1], window), {0, 1, 3, 2})
                                      : as_given(results[1], {0, 2, 1}));
}

void decompose_packed(const kit::Builder& builder, kit::Node node) {
  decline_state_updates(node);
  decline_inputs(node, {{5, "capture_count"}, {6, "kernel_delta"}, {7, "previous_mask"}});
  const kit::Tensor past = node.input(4);
  const PackedSequences sequences(builder, node.input(2), node.input(0));
  const kit::Tensor input = axes::transpose(builder, sequences.pad(node.input(0)), {0, 2, 1});
  const kit::Tensor output = convolve(builder, node, input, node.input(3), past)[0];
  builder.replace(node.output(0), sequences.pack(axes::transpose(builder, output, {0, 2, 1})));

  // Each state ends where its own sequence does.
  const kit::Tensor places = builder.op("Add", {sequences.lengths(), positions(builder, size_of(builder, past, 2))});
  const kit::Tensor indices = builder.op("Expand", {unsqueeze(builder, places, {1}), builder.op("Shape", {past})});
  const kit::Tensor history = builder.op("Concat", {past, input}, {{"axis", 2}});
  builder.replace(node.output(1), builder.op("GatherElements", {history, indices}, {{"axis", 2}}));
}

kit::Definition definition(const char* name, const std::string& inputs) {
  return kit::Definition(domain, name, inputs + " -> output: T, present_state: T, state_update?: T where T: float")
      .attribute("activation", "none")
      .attribute("dilation", 1)
      .attribute("state_update_capacity", 0);
}

}  // namespace
}  // namespace causal_conv

void add_causal_conv(kit::Registry& registry) {
  registry.add(causal_conv::definition("CausalConvWithState", "input: T, weight: T, bias?: T, past_state?: T")
                   .attribute("ndim", 1)
                   .attribute("channels_last", 0)
                   .attribute("state_window", 0)
                   .attribute("state_channels_last", -1)
                   .attribute("state_length", 0)
                   .attribute("input_channel_offset", 0)
                   .attribute("input_channels", 0)
                   .decomposition(causal_conv::decompose));
  registry.add(causal_conv::definition("VarlenCausalConvWithState",
                                       "input: T, weight: T, cumulative_sequence_length: int32, bias?: T, "
                                       "initial_state: T, capture_count?: int32, kernel_delta?: T, previous_mask?: T")
                   .attribute("delta_offset", 0)
                   .attribute("group_size", 1)
                   .decomposition(causal_conv::decompose_packed));
}

}  // namespace tenon::ort_contrib
