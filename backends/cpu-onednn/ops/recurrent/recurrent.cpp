// Which recurrent layers the backend takes, and how their weights are packed.
#include "ops/recurrent/recurrent.hpp"

#include <algorithm>
#include <memory>
#include <vector>

#include "gemm/int8_weights.hpp"
#include "int8/parameters.hpp"
#include "layouts/widened.hpp"
#include "ops/recurrent/layer.hpp"

namespace tenon::cpu {
namespace recurrent {
namespace {

/// ONNX Runtime's LSTM with 8-bit weights, stored as [directions, inputs, gates]. It quantizes the whole sequence
/// dynamically, and the hidden state at each step.
constexpr const char* quantized_lstm = "DynamicQuantizeLSTM";

bool is_lstm(kit::Node node) { return node.is("LSTM") || node.op() == quantized_lstm; }

/// The scales or zero points of one direction, for each column. The input has one for each direction, or a row.
std::optional<std::vector<float>> direction_numbers(kit::Node node, std::size_t input, std::int64_t direction) {
  const kit::Tensor operand = node.input(input);
  const std::int64_t directions = node.input(weight).size(0);
  const std::int64_t columns = node.input(weight).size(2);
  if (!operand.is_constant() || operand.rank() < 1 || operand.size(0) != directions ||
      (operand.count() != directions && operand.count() != directions * columns)) {
    return std::nullopt;
  }
  const std::vector<float> numbers = constant_numbers(node, operand).value();
  if (operand.count() == directions) {
    return std::vector<float>(columns, numbers[direction]);
  }
  return std::vector<float>(numbers.begin() + direction * columns, numbers.begin() + (direction + 1) * columns);
}

bool has_default_activations(kit::Node node) {
  if (!node.has("activations")) {
    return true;
  }
  const std::size_t per_direction = is_lstm(node) ? 3 : (node.is("GRU") ? 2 : 1);
  const std::vector<std::string_view> names = node.texts("activations");
  for (std::size_t index = 0; index < names.size(); ++index) {
    if (names[index] != (per_direction > 1 && index % per_direction == 0 ? "Sigmoid" : "Tanh")) {
      return false;
    }
  }
  return true;
}

bool has_constant_weights(kit::Node node) {
  return std::ranges::all_of(std::array{weight, recurrence, bias},
                             [&](Input input) { return !node.input(input) || node.input(input).is_constant(); });
}

kit::Refusal refuse(kit::Node node) {
  const bool has_sizes = node.input(weight).is_sized() && node.input(recurrence).is_sized();
  if (!has_sizes || node.input(weight).count() == 0 || (node.op() == quantized_lstm && !has_constant_weights(node))) {
    return "the weights must have fixed sizes that are not 0, and be constants if they are quantized";
  }
  if (!has_default_activations(node) || node.has("clip") || node.input(peepholes) ||
      (is_lstm(node) && node.flag("input_forget"))) {
    return "takes the default activations, without clip, peepholes or input_forget";
  }
  for (std::size_t input = weight_scale; input < node.input_count(); ++input) {
    if (!direction_numbers(node, input, 0)) {
      return "the scales and zero points must be constants, for each direction or each of its columns";
    }
  }
  if (node.op() == quantized_lstm &&
      std::max(node.input(weight).size(1), node.input(recurrence).size(1)) > most_int8_terms) {
    return "its sums might not fit in int32";
  }
  return refuse_unless_float(node);
}

class Recurrent final : public kit::Kernel {
 public:
  explicit Recurrent(kit::Node node) {
    const bool is_quantized = node.op() == quantized_lstm;
    const std::int64_t depth_axis = is_quantized ? 1 : 2;
    layer_ = {kind_of(node), is_quantized, node.input(weight).size(depth_axis), node.input(recurrence).size(depth_axis),
              node.input(weight).size(3 - depth_axis)};
    if (!has_constant_weights(node)) {
      return;
    }
    const std::vector<float> biases = node.input(bias) ? float_constant(node, node.input(bias)) : std::vector<float>();
    for (std::int64_t index = 0; index < node.input(weight).size(0); ++index) {
      Direction& direction = layer_.directions.emplace_back(is_reverse(node, index));
      if (is_quantized) {
        pack_int8(node, index, direction);
      } else {
        pack_floats(node, index, direction);
      }
      add_biases(node.input(bias) ? biases.data() : nullptr, index, direction);
    }
  }

  std::unique_ptr<kit::Prepared> prepare(const kit::Preparation& node) override {
    if (node.input(sequence).count() == 0) {
      kit::unsupported("the input is empty");
    }
    if (!layer_.directions.empty()) {
      return prepare_layer(node, layer_);
    }
    ScratchPlan scratch;
    const ScratchArray<float> packed = scratch.add(packed_floats(), static_cast<int>(node.input(weight).size(0)));
    return prepare_layer(node, layer_, scratch,
                         [this, packed](const kit::Call& call) { return pack_fed(call, packed); });
  }

 private:
  static bool is_reverse(kit::Node node, std::int64_t index) {
    return index == 1 || node.text("direction") == "reverse";
  }

  /// For one direction: the input's matrix, and then one for each gate.
  std::int64_t packed_floats() const {
    return packed_size(layer_.features, layer_.gate_columns) +
           layer_.gate_columns / layer_.units * packed_size(layer_.units, layer_.units);
  }

  std::vector<Direction> pack_fed(const kit::Call& call, const ScratchArray<float>& packed) const {
    const auto& [kind, is_quantized, features, units, columns, constants] = layer_;
    const std::int64_t width = gemm_format().panel_width;
    std::vector<Direction> directions;
    for (std::int64_t index = 0; index < call.input(weight).size(0); ++index) {
      float* next = packed.in(call, static_cast<int>(index));
      const auto pack = [&](Input input, std::int64_t first_row, std::int64_t depth, std::int64_t count) {
        const MatrixView matrix{static_cast<const std::byte*>(call.input(input).data()), 1, depth};
        pack_panels(matrix.from(0, index * layer_.gate_columns + first_row), depth, count, next, depth * width);
        return std::make_shared<FloatPanels>(std::exchange(next, next + packed_size(depth, count)), depth, width);
      };
      Direction& direction =
          directions.emplace_back(is_reverse(call.node(), index), pack(weight, 0, features, columns));
      for (std::int64_t first = 0; first < columns; first += units) {
        direction.gate_weights.push_back(pack(recurrence, first, units, units));
      }
      add_biases(call.input(bias) ? call.input(bias).data<float>() : nullptr, index, direction);
    }
    return directions;
  }

  static CellKind kind_of(kit::Node node) {
    if (node.is("GRU")) {
      return node.flag("linear_before_reset") ? CellKind::gru_linear_before_reset : CellKind::gru_after_reset;
    }
    return is_lstm(node) ? CellKind::lstm : CellKind::plain;
  }

  void pack_floats(kit::Node node, std::int64_t index, Direction& direction) const {
    const auto& [kind, is_quantized, features, units, columns, directions] = layer_;
    direction.input_weights =
        pack_float_weights({node, node.input(weight), features, columns, true, index * columns * features});
    for (std::int64_t first = 0; first < columns; first += units) {
      direction.gate_weights.push_back(
          pack_float_weights({node, node.input(recurrence), units, units, true, (index * columns + first) * units}));
    }
  }

  void pack_int8(kit::Node node, std::int64_t index, Direction& direction) const {
    const auto& [kind, is_quantized, features, units, columns, directions] = layer_;
    const auto numbers = [&](std::size_t input) { return direction_numbers(node, input, index).value(); };
    direction.input_weights =
        pack_int8_weights({node, node.input(weight), features, columns, false, index * features * columns},
                          numbers(weight_scale), numbers(weight_scale + 1));
    const ConstantMatrix matrix{node, node.input(recurrence), units, columns, false, index * units * columns};
    const std::vector<float> scales = numbers(recurrence_scale);
    const std::vector<float> zero_points = numbers(recurrence_scale + 1);
    for (std::int64_t first = 0; first < columns; first += units) {
      direction.gate_weights.push_back(pack_int8_columns(matrix, first, std::span(scales).subspan(first, units),
                                                         std::span(zero_points).subspan(first, units)));
    }
  }

  /// `given` is null for no bias.
  void add_biases(const float* given, std::int64_t index, Direction& direction) const {
    const std::int64_t columns = layer_.gate_columns;
    const std::vector<float> zeros(given != nullptr ? 0 : 2 * columns);
    const float* const of_input = given != nullptr ? given + 2 * index * columns : zeros.data();
    const float* const of_recurrence = of_input + columns;
    const std::int64_t summed = columns - (layer_.kind == CellKind::gru_linear_before_reset ? layer_.units : 0);
    direction.bias.assign(of_input, of_input + columns);
    std::transform(of_input, of_input + summed, of_recurrence, direction.bias.begin(), std::plus<>());
    direction.candidate_bias.assign(of_recurrence + summed, of_recurrence + columns);
  }

  Layer layer_;
};

}  // namespace
}  // namespace recurrent

void add_recurrent_kernels(kit::Registry& registry) {
  const auto create = [](kit::Node node, void* /*backend*/) { return std::make_unique<recurrent::Recurrent>(node); };
  for (const char* op : {"RNN", "GRU", "LSTM"}) {
    registry.kernel(op, {.supports = recurrent::refuse, .create = create});
  }
  registry.kernel({"com.microsoft", recurrent::quantized_lstm}, {.supports = recurrent::refuse, .create = create});
}

}  // namespace tenon::cpu
