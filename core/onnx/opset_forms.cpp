#include "core/onnx/opset_forms.hpp"

#include <algorithm>
#include <array>

#include "core/onnx/opsets.hpp"
#include "core/onnx/schemas.hpp"

namespace tenon::onnx {
namespace {

constexpr std::int64_t no_opset = latest_opset + 1;

/// A word that a string attribute has gained, which no schema lists.
struct LateWord {
  std::string_view attribute;
  const char* word;
  std::int64_t since_opset;
};

constexpr std::array late_words{
    LateWord{"reduction", "max", 18},
    LateWord{"reduction", "min", 18},
    LateWord{"reduction", "mean", 29},  // It is the losses' default, which is never written.
    LateWord{"mode", "wrap", 19},
    LateWord{"coordinate_transformation_mode", "half_pixel_symmetric", 19},
    LateWord{"coordinate_transformation_mode", "tf_half_pixel_for_nn", no_opset},
};

std::optional<Integers> known_fact(const Node& node, std::string_view name) {
  const auto fact = std::ranges::find(node.facts, name, &Fact::name);
  return fact != node.facts.end() ? constants_of(fact->values) : std::nullopt;
}

/// Before opset 22, `ceil_mode` kept a last window that starts in the padding.
bool may_start_window_in_padding(const Node& pool) {
  const std::optional<Integers> pads = known_fact(pool, "pads");
  if (!pads) {
    return true;
  }
  const Integers kernel = known_fact(pool, "kernel_shape").value();
  const Integers strides = known_fact(pool, "strides").value();
  const Integers dilations = known_fact(pool, "dilations").value();
  for (std::size_t axis = 0; axis < kernel.size(); ++axis) {
    if ((*pads)[kernel.size() + axis] + strides[axis] > (kernel[axis] - 1) * dilations[axis] + 1) {
      return true;
    }
  }
  return false;
}

/// The first opset in which a node that its schema allows also has the catalogue's meaning.
std::int64_t first_opset_with_meaning(const Graph& graph, const Node& typed, const Node& written) {
  for (const LateWord& late : late_words) {
    const Attribute* given = written.attributes.find(late.attribute);
    if (given != nullptr && *given == Attribute(late.word)) {
      return late.since_opset;
    }
  }
  // ONNX's shape inference reads a Pad's axes as int64, whatever its schema says.
  if ((typed.is("Concat") && typed.revision > 1) ||
      (typed.is("Pad") && typed.input(3) != no_value && graph.type(typed.input(3)).dtype != DType::int64)) {
    return no_opset;
  }
  if (typed.is("Mod") && is_float(graph.type(typed.output()).dtype) && !written.attributes.has("fmod")) {
    return 28;
  }
  if (typed.is("Attention") && typed.input(3) != no_value) {
    return 24;
  }
  if (written.attributes.has("ceil_mode") && may_start_window_in_padding(typed)) {
    return 22;
  }
  if (typed.is("GroupNormalization")) {
    return 21;
  }
  if (typed.is("DFT") || (typed.is("GridSample") && graph.type(typed.output()).shape.value().size() != 4)) {
    return 20;
  }
  if (typed.is("Split") && typed.input(1) == no_value) {
    const auto is_like_first = [&](ValueId part) { return graph.type(part).shape == graph.type(typed.output()).shape; };
    return std::ranges::all_of(typed.outputs, is_like_first) ? 1 : 18;
  }
  if (typed.is("RoiAlign")) {
    return 16;
  }
  return typed.is("BatchNormalization") && written.outputs.size() > 1 ? 14 : 1;
}

void make_axes_an_attribute(const Node& typed, Node& reduction) {
  const std::optional<Integers> axes = known_fact(typed, "axes");
  if (axes && !axes->empty()) {
    reduction.inputs.resize(1);
    reduction.attributes.set("axes", *axes);
    reduction.attributes.erase("noop_with_empty_axes");
  }
}

/// Runtimes disagree about `auto_pad` and `output_shape`, and not about the pads that they stand for.
void resolve_pads(const Node& typed, Node& windowed) {
  const std::optional<Integers> pads = known_fact(typed, "pads");
  const std::optional<Integers> output_padding = known_fact(typed, "output_padding");
  const bool is_implicit = windowed.attributes.has("auto_pad") || windowed.attributes.has("output_shape");
  if (!is_implicit || !pads || windowed.attributes.has("ceil_mode") || (typed.is("ConvTranspose") && !output_padding)) {
    return;
  }
  windowed.attributes.erase("auto_pad");
  windowed.attributes.erase("output_shape");
  windowed.attributes.set("pads", *pads);
  if (output_padding) {
    windowed.attributes.set("output_padding", *output_padding);
  }
}

void name_old_sampling_mode(Node& node) {
  if (node.attributes.has("mode") && node.attributes.text("mode") == "cubic") {
    node.attributes.set("mode", "bicubic");
  }
}

/// Opset 11 wanted an empty tensor for an input that is left out.
void drop_placeholders(const Graph& graph, Node& resize) {
  for (ValueId& input : std::span(resize.inputs).subspan(1)) {
    input =
        input != no_value && graph.type(input).constant && graph.type(input).constant->count() == 0 ? no_value : input;
  }
}

bool has_no_zero(const ValueType& sizes) {
  return sizes.contents && std::ranges::all_of(*sizes.contents, [](const Dim& size) {
           return size.bounds().low > 0 || size.bounds().high < 0;
         });
}

}  // namespace

Node in_opset(const Graph& graph, const Node& node, std::int64_t opset) {
  Node written{node.name, node.domain, node.op, opset, node.inputs, node.outputs, node.attributes};
  if (!node.definition->plugin.empty()) {
    return written;
  }
  spell_attributes(written, *node.definition);
  resolve_pads(node, written);
  if (opset >= 29) {
    spell_hamming_coefficients(written);
  }
  if (opset < 20 && node.is("GridSample")) {
    name_old_sampling_mode(written);
  }
  if (opset < 18 && node.op.starts_with("Reduce") && !node.is("ReduceSum")) {
    make_axes_an_attribute(node, written);
  }
  if (opset < 18 && node.is("Split")) {
    written.attributes.erase("num_outputs");
  }
  if (opset < 14 && node.is("Reshape") && has_no_zero(graph.type(node.input(1)))) {
    written.attributes.erase("allowzero");
  }
  if (node.is("Resize")) {
    drop_placeholders(graph, written);
  }
  if (const Attribute* dilations = written.attributes.find("dilations");
      dilations != nullptr &&
      std::ranges::all_of(*dilations->values<std::int64_t>(), [](auto step) { return step == 1; })) {
    written.attributes.erase("dilations");
  }
  for (std::vector<ValueId>* operands : {&written.inputs, &written.outputs}) {
    while (!operands->empty() && operands->back() == no_value) {
      operands->pop_back();
    }
  }
  return written;
}

std::optional<std::string> why_not_in_opset(const Graph& graph, const Node& node, std::int64_t opset) {
  if (!node.definition->plugin.empty() && !node.domain.empty() && !node.domain.starts_with("ai.onnx")) {
    return std::nullopt;
  }
  if (!node.definition->plugin.empty() || !node.domain.empty()) {
    return fmt::format("opset {} has no {}", opset, node.op);
  }
  const Node written = in_opset(graph, node, opset);
  std::optional<std::string> fault = schema_fault(graph, written, opset);
  if (!fault && opset < first_opset_with_meaning(graph, node, written)) {
    return fmt::format("opset {} cannot express this {}", opset, node.op);
  }
  return fault;
}

}  // namespace tenon::onnx
