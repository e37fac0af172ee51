// Fuses a matmul by constant weights with its scales, bias, activations and residual, and with its siblings.
#include <algorithm>
#include <cmath>
#include <deque>
#include <ranges>
#include <unordered_map>
#include <utility>

#include "int8/quantizers.hpp"
#include "layouts/widened.hpp"
#include "ops/matmul/kernels.hpp"
#include "ops/matmul/linear.hpp"
#include "passes/lookup_table.hpp"
#include "passes/passes.hpp"
#include "passes/precision.hpp"
#include "tenon/kit/epilogue.hpp"

namespace tenon::cpu {
namespace {

/// Enough for the queries, keys and values. More would keep the results of distant layers alive.
constexpr std::size_t most_siblings = 3;
/// Looking no further for them keeps the pass linear in the readers of a value.
constexpr std::size_t most_candidates = 8;

/// The nodes of a graph that one projection stands for.
struct ProjectionMatch {
  Projection projection;
  std::vector<kit::Node> members;   ///< The last gives the output.
  std::vector<kit::Tensor> inputs;  ///< Those that LinearInput describes.
  kit::Tensor addend = {};

  kit::Tensor output() const { return members.back().output(); }
  std::string name() const {
    const std::string whole = kit::fusion_name(members);
    return members.front().is("QLinearMatMul") ? whole.substr(whole.find("QLinearMatMul")) : whole;
  }
};

/// MatMul or Gemm by a DequantizeLinear of constants. The match's members will start at `first_member` of a fusion.
std::optional<ProjectionMatch> match_dequantized_matmul(const kit::Graph& graph, kit::Node node,
                                                        std::size_t first_member) {
  const kit::Node dequantizer = multiplies_rows(node) ? constant_dequantizer(graph, node.input(1)) : kit::Node();
  if (!dequantizer || dequantizer.input(0).rank() != 2) {
    return std::nullopt;
  }
  const kit::Tensor weights = dequantizer.input(0);
  const bool is_transposed = node.is("Gemm") && node.flag("transB");
  const auto input = per_tensor_quantization(graph.producer(node.input(0)), "DequantizeLinear");
  const auto parameters = per_channel_quantization(dequantizer, is_transposed ? 0 : 1);
  // The model multiplies floats, whose sum cannot wrap.
  const bool fits_int32 = is_8_bit(weights.dtype()) && weights.size(is_transposed ? 1 : 0) <= most_int8_terms;
  std::optional<Projection> projection = input && parameters && fits_int32
                                             ? int8_projection(weights, {first_member, 0, is_transposed}, *parameters,
                                                               {LinearInput::Form::calibrated, *input})
                                             : find_weight_only_projection(dequantizer, first_member, is_transposed);
  if (!projection) {
    return std::nullopt;
  }
  ProjectionMatch match{std::move(*projection), {dequantizer}, {node.input(0)}};
  match.projection.scale = node.is("Gemm") ? node.real("alpha") : 1;
  if (node.input(2) && node.real("beta") != 0) {
    const std::optional<std::vector<float>> bias =
        match_bias(graph, node, node.input(2), match.projection.columns, match.members);
    if (!bias) {
      return std::nullopt;
    }
    match.projection.add_to_bias(*bias, node.real("beta"));
  }
  match.members.push_back(node);
  return match;
}

std::optional<ProjectionMatch> match_qlinear_matmul(const kit::Graph& graph, kit::Node node, std::size_t first_member) {
  const std::optional<QuantizedValue> input = quantized_operand(graph, node, 0);
  std::optional<Projection> projection =
      input ? find_qlinear_projection(node, first_member, {LinearInput::Form::calibrated, input->quantization})
            : std::nullopt;
  return projection ? std::optional(ProjectionMatch{std::move(*projection), {node}, {node.input(0)}}) : std::nullopt;
}

/// MatMulInteger with the Cast and the scales that turn its result into float32, as dynamic quantization writes it.
std::optional<ProjectionMatch> match_integer_matmul(const kit::Graph& graph, kit::Node node, std::size_t first_member) {
  std::vector<kit::Node> members = kit::match_chain(graph, node, {"MatMulInteger", "Cast", "Mul"});
  if (members.empty() || members[1].output().dtype() != DType::float32 || !node.input(1).is_constant()) {
    return std::nullopt;
  }
  // The scale is the input's, which may be fed, times the weights'.
  const std::int64_t columns = node.input(1).size(-1);
  const kit::Tensor sums = members[1].output();
  kit::Tensor input_scale = kit::other_input(members[2], sums);
  std::optional<std::vector<float>> scales = channel_numbers(node, input_scale, columns);
  if (scales) {
    input_scale = {};
  } else if (const kit::Node joint = kit::private_producer(graph, input_scale); joint.is("Mul")) {
    const kit::Tensor of_weights = joint.input(joint.input(0).is_constant() ? 0 : 1);
    scales = channel_numbers(node, of_weights, columns);
    if (scales) {
      input_scale = kit::other_input(joint, of_weights);
      members.insert(members.end() - 1, joint);
    }
  }
  std::optional<Projection> projection =
      find_integer_projection(node, first_member, scales.value_or(std::vector<float>(columns, 1)));
  if (!projection || (input_scale && (!input_scale.is_sized() || input_scale.count() != 1 || input_scale == sums))) {
    return std::nullopt;
  }
  return ProjectionMatch{std::move(*projection), std::move(members), {node.input(0), input_scale, node.input(2)}};
}

/// Folds in a number that scales the results.
bool fold_scaling(const kit::EpilogueStep& step, kit::Tensor value, Projection& projection) {
  const std::optional<kit::Scaling> scaling = kit::match_scaling(step.node(), value);
  if (!scaling || !scaling->has_exact_factor() || !std::isnormal(projection.scale * scaling->factor())) {
    return false;
  }
  projection.scale *= scaling->factor();
  for (float& bias : projection.bias) {
    bias *= scaling->factor();
  }
  return true;
}

/// Folds in a constant that is added to each row, right after the sums or their rounding.
bool fold_bias(const kit::Graph& graph, const kit::EpilogueStep& step, kit::Tensor value, ProjectionMatch& match) {
  Projection& projection = match.projection;
  Epilogue& epilogue = projection.epilogue;
  const bool has_room = epilogue.is_empty() ||
                        (epilogue.requantization && epilogue.requantization->bias.empty() && !epilogue.needs_finish());
  if (!has_room || step.kind != kit::EpilogueStep::Kind::add || value.rank() <= 0 ||
      value.size(-1) != projection.columns) {
    return false;
  }
  const auto bias = match_bias(graph, step.node(), step.operand, projection.columns, match.members);
  if (bias && epilogue.requantization) {
    epilogue.requantization->bias = *bias;
  } else if (bias) {
    projection.add_to_bias(*bias);
  }
  return bias.has_value();
}

bool take_step(const kit::Graph& graph, const kit::EpilogueStep& step, kit::Tensor value, ProjectionMatch& match) {
  using Kind = kit::EpilogueStep::Kind;
  Epilogue& epilogue = match.projection.epilogue;
  if ((epilogue.is_empty() && fold_scaling(step, value, match.projection)) || fold_bias(graph, step, value, match)) {
    return true;
  }
  if (const Activation activation = activation_for(step)) {
    epilogue.append(activation);
    return true;
  }
  if ((step.kind != Kind::add && step.kind != Kind::multiply) || !step.node().same_shape(step.operand, value)) {
    return false;
  }
  match.addend = step.operand;
  if (step.kind == Kind::multiply || !epilogue.is_empty()) {
    epilogue.combine = float_loop(step.kind == Kind::add ? "Add" : "Mul");
  }
  return true;
}

/// Takes a QuantizeLinear, and the DequantizeLinear that undoes it.
bool take_rounding(const kit::Graph& graph, ProjectionMatch& match) {
  const std::optional<Quantization> quantization = take_output_quantizers(graph, match.members);
  if (!quantization) {
    return false;
  }
  Epilogue& epilogue = match.projection.epilogue;
  if (is_8_bit(match.output().dtype())) {
    match.projection.output_quantization = quantization;
  } else if (epilogue.is_empty()) {
    epilogue.requantization = {*quantization};
  } else if (const std::optional<TableMatch> rest = match_table(graph, match.output(), *quantization)) {
    epilogue.append(quantize_and_look_up(*quantization, rest->table));
    match.members.insert(match.members.end(), rest->members.begin(), rest->members.end());
  } else {
    epilogue.append(fake_quantize(*quantization));
  }
  return true;
}

/// Takes steps up to the first that has a second tensor or gives integers. Reshapes are taken only if a later step is,
/// or if they would convert the layout of a 16-bit float.
void take_epilogue(const kit::Graph& graph, ProjectionMatch& match) {
  std::vector<kit::Node> pending;
  while (!match.addend && !match.projection.output_quantization) {
    if (pending.empty() && take_rounding(graph, match)) {
      continue;
    }
    const kit::Tensor value = pending.empty() ? match.output() : pending.back().output();
    const std::optional<kit::EpilogueStep> step = kit::match_epilogue_step(graph, value, -1);
    const bool reshapes = step && step->kind == kit::EpilogueStep::Kind::reshape;
    if (!step || (!reshapes && !take_step(graph, *step, value, match))) {
      return;
    }
    pending.insert(pending.end(), step->members.begin(), step->members.end());
    if (!reshapes || is_half(value.dtype())) {
      match.members.insert(match.members.end(), pending.begin(), pending.end());
      pending.clear();
    }
  }
}

/// Nothing if another fusion has claimed the node.
std::optional<ProjectionMatch> match_projection(const kit::Graph& graph, kit::Node node, std::size_t first_member) {
  if (!graph.producer(node.output())) {
    return std::nullopt;
  }
  std::optional<ProjectionMatch> match;
  if (std::optional<Projection> projection =
          (is_block_matmul(node) ? find_block_projection : find_float_projection)(node, first_member)) {
    match = {std::move(*projection), {node}, {node.input(0)}};
  } else if (node.is("QLinearMatMul")) {
    match = match_qlinear_matmul(graph, node, first_member);
  } else {
    match = (node.is("MatMulInteger") ? match_integer_matmul : match_dequantized_matmul)(graph, node, first_member);
  }
  if (match) {
    take_epilogue(graph, *match);
  }
  return match;
}

/// Marks the projections that must stay exact, and narrows the outputs if all may be. Gives whether it did either.
bool settle_precision(const kit::Graph& graph, const Backend& backend, const kit::Fusion& fusion,
                      std::vector<Projection>& projections) {
  const kit::Tensor input = fusion.inputs.front();
  if (projections.front().input.form != LinearInput::Form::floats || !backend.may_use_bfloat16(input.dtype())) {
    return false;
  }
  // A step that decides may be among the members.
  const bool is_exact = std::ranges::any_of(fusion.members, [&](kit::Node member) {
    return (multiplies_rows(member) || is_block_matmul(member)) && decides_index(graph, member.output());
  });
  const bool narrows = std::ranges::all_of(
      fusion.outputs, [&](kit::Tensor output) { return is_only_multiplied_in_bfloat16(graph, backend, output); });
  for (Projection& projection : projections) {
    projection.is_exact = is_exact;
    projection.narrows_output = narrows;
  }
  return is_exact || narrows;
}

bool fuse_projections(const kit::Graph& graph, const Backend& backend, kit::Fusion fusion,
                      std::vector<Projection> projections) {
  // A node's own kernel does as well, unless it has to know what surrounds it.
  if (!settle_precision(graph, backend, fusion, projections) && fusion.members.size() == 1) {
    return false;
  }
  fusion.steps.create = [projections = std::move(projections)](kit::Node node, void* started) {
    return create_linear(node, Backend::from(started), projections);
  };
  return graph.fuse(std::move(fusion)).empty();
}

/// Two projections of one input that end in the same Mul, as those of a gated linear unit do.
bool fuse_gated_pair(const kit::Graph& graph, const Backend& backend, const ProjectionMatch& gate,
                     const std::deque<kit::Node>& later_readers) {
  const kit::Node product = gate.members.back();
  if (!gate.addend || !product.is("Mul")) {
    return false;
  }
  const std::span<const kit::Node> gate_members(gate.members.begin(), gate.members.end() - 1);
  for (const kit::Node node : later_readers | std::views::take(most_candidates)) {
    const std::optional<ProjectionMatch> other = match_projection(graph, node, gate_members.size());
    if (!other || other->members.back() != product || other->addend != gate_members.back().output() ||
        other->inputs != gate.inputs || !other->projection.reads_like(gate.projection) ||
        other->projection.columns != gate.projection.columns) {
      continue;
    }
    kit::Fusion fusion{kit::fusion_name(gate_members) + "|" + kit::fusion_name(other->members),
                       {gate_members.begin(), gate_members.end()},
                       gate.inputs,
                       {product.output()}};
    fusion.members.insert(fusion.members.end(), other->members.begin(), other->members.end());
    std::vector<Projection> projections{gate.projection, other->projection};
    for (Projection& projection : projections) {
      projection.epilogue.combine = nullptr;
    }
    projections.front().is_gate = true;
    return fuse_projections(graph, backend, std::move(fusion), std::move(projections));
  }
  return false;
}

/// Takes the nodes that quantize the input, and the reshapes that would hide them or convert a 16-bit layout.
void take_prologue(const kit::Graph& graph, const Backend& backend, const LinearInput& input, kit::Fusion& fusion) {
  const bool is_calibrated = input.form == LinearInput::Form::calibrated;
  QuantizedValue value{fusion.inputs.front(), input.quantization};
  const auto is_addend = [&] { return std::ranges::count(fusion.inputs | std::views::drop(1), value.tensor) > 0; };
  const bool may_be_narrow = input.form == LinearInput::Form::floats &&
                             (is_half(value.tensor.dtype()) || backend.may_use_bfloat16(value.tensor.dtype()));
  while ((is_calibrated || may_be_narrow) && !is_addend()) {
    if (is_calibrated && take_input_quantizer(graph, value, fusion.members)) {
      continue;
    }
    const kit::Node reshape = graph.producer(value.tensor);
    if (!kit::only_reshapes(reshape) || !kit::is_read_only_by(graph, value.tensor, fusion.members)) {
      break;
    }
    fusion.members.push_back(reshape);
    value.tensor = reshape.input(0);
  }
  fusion.inputs.front() = value.tensor;
}

void fuse_with_siblings(const kit::Graph& graph, const Backend& backend, ProjectionMatch first,
                        const std::deque<kit::Node>& later_readers) {
  kit::Fusion fusion{.inputs = first.inputs};
  std::vector<Projection> projections;
  const auto add = [&](ProjectionMatch& match) {
    if (match.addend) {
      match.projection.addend_input = kit::enlist(fusion.inputs, match.addend);
    }
    fusion.name += (fusion.name.empty() ? "" : "|") + match.name();
    fusion.members.insert(fusion.members.end(), match.members.begin(), match.members.end());
    fusion.outputs.push_back(match.output());
    projections.push_back(std::move(match.projection));
  };
  add(first);
  // A projection with an addend stays alone, since that may come from a sibling.
  for (const kit::Node node : later_readers | std::views::take(first.addend ? 0 : most_candidates)) {
    std::optional<ProjectionMatch> sibling =
        projections.size() < most_siblings ? match_projection(graph, node, fusion.members.size()) : std::nullopt;
    if (sibling && !sibling->addend && sibling->inputs == fusion.inputs &&
        sibling->projection.reads_like(projections.front())) {
      add(*sibling);
    }
  }
  // An addend that is the input itself must stay as it is.
  if (projections.front().addend_input != 0) {
    take_prologue(graph, backend, projections.front().input, fusion);
  }
  LinearInput& input = projections.front().input;
  input.is_dequantized =
      input.form == LinearInput::Form::calibrated &&
      per_tensor_quantization(graph.producer(fusion.inputs.front()), "DequantizeLinear") == input.quantization;
  fuse_projections(graph, backend, std::move(fusion), std::move(projections));
}

/// A matmul of two activations has no neighbours to take, but only a fusion can tell its kernel to stay exact.
void keep_exact_if_deciding(const kit::Graph& graph, const Backend& backend, kit::Node node) {
  if (graph.producer(node.output()) && (node.is("MatMul") || node.is("Gemm")) &&
      is_float32_or_16(node.input(0).dtype()) && backend.may_use_bfloat16(node.input(0).dtype()) &&
      decides_index(graph, node.output())) {
    graph.fuse({std::string(node.op()),
                {node},
                {node.input(0), node.input(1), node.input(2)},
                {node.output()},
                batched_matmul_steps(true)});
  }
}

}  // namespace

void fuse_linear_layers(const kit::Graph& graph, const Backend& backend) {
  std::vector<kit::Node> matmuls;
  std::unordered_map<const tenon_tensor*, std::deque<kit::Node>> readers;
  graph.for_each_node([&](kit::Node node) {
    if (node.is("Gemm") || node.is("MatMul") || node.is("MatMulInteger") || node.is("QLinearMatMul") ||
        is_block_matmul(node)) {
      matmuls.push_back(node);
      readers[node.input(0).raw()].push_back(node);
    }
  });
  for (const kit::Node node : matmuls) {
    std::deque<kit::Node>& later_readers = readers[node.input(0).raw()];
    later_readers.pop_front();
    std::optional<ProjectionMatch> match = match_projection(graph, node, 0);
    if (!match) {
      keep_exact_if_deciding(graph, backend, node);
    } else if (!fuse_gated_pair(graph, backend, *match, later_readers)) {
      fuse_with_siblings(graph, backend, std::move(*match), later_readers);
    }
  }
}

}  // namespace tenon::cpu
