// Fuses a matmul by constant weights with its scales, bias, activations and residual, and with its siblings.
#include <cmath>
#include <deque>
#include <ranges>
#include <unordered_map>
#include <utility>

#include "ops/matmul/linear.hpp"
#include "passes/passes.hpp"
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
                                                               {LinearInput::Form::dequantized, *input})
                                             : find_weight_only_projection(dequantizer, first_member, is_transposed);
  if (!projection) {
    return std::nullopt;
  }
  ProjectionMatch match{std::move(*projection), {dequantizer}, {node.input(0)}};
  match.projection.scale = node.is("Gemm") ? node.real("alpha") : 1;
  if (node.input(2) && node.real("beta") != 0) {
    const std::optional<std::vector<float>> bias = match_bias(graph, node, match.projection.columns, match.members);
    if (!bias) {
      return std::nullopt;
    }
    match.projection.add_to_bias(*bias, node.real("beta"));
  }
  match.members.push_back(node);
  return match;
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

/// Folds in a constant that is added to each row, or a number that scales the results.
bool fold_affine(const kit::EpilogueStep& step, kit::Tensor value, Projection& projection) {
  if (const std::optional<kit::Scaling> scaling = kit::match_scaling(step.node(), value)) {
    if (!scaling->has_exact_factor() || !std::isnormal(projection.scale * scaling->factor())) {
      return false;
    }
    projection.scale *= scaling->factor();
    for (float& bias : projection.bias) {
      bias *= scaling->factor();
    }
    return true;
  }
  const bool adds_to_rows =
      step.kind == kit::EpilogueStep::Kind::add && value.rank() > 0 && value.size(-1) == projection.columns;
  const auto bias = adds_to_rows ? channel_numbers(step.node(), step.operand, projection.columns) : std::nullopt;
  if (bias) {
    projection.add_to_bias(*bias);
  }
  return bias.has_value();
}

bool take_step(const kit::EpilogueStep& step, kit::Tensor value, ProjectionMatch& match) {
  using Kind = kit::EpilogueStep::Kind;
  Epilogue& epilogue = match.projection.epilogue;
  if (epilogue.is_empty() && fold_affine(step, value, match.projection)) {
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

/// Takes steps up to the first that has a second tensor. Reshapes are taken only if a later step is.
void take_epilogue(const kit::Graph& graph, ProjectionMatch& match) {
  std::vector<kit::Node> pending;
  kit::Tensor value = match.output();
  while (const std::optional<kit::EpilogueStep> step =
             match.addend ? std::nullopt : kit::match_epilogue_step(graph, value, -1)) {
    pending.insert(pending.end(), step->members.begin(), step->members.end());
    if (step->kind != kit::EpilogueStep::Kind::reshape) {
      if (!take_step(*step, value, match)) {
        return;
      }
      match.members.insert(match.members.end(), pending.begin(), pending.end());
      pending.clear();
    }
    value = step->output();
  }
}

/// Nothing if another fusion has claimed the node.
std::optional<ProjectionMatch> match_projection(const kit::Graph& graph, kit::Node node, std::size_t first_member) {
  if (!graph.producer(node.output())) {
    return std::nullopt;
  }
  std::optional<ProjectionMatch> match;
  if (std::optional<Projection> projection =
          (is_matmul_nbits(node) ? find_nbits_projection : find_float_projection)(node, first_member)) {
    match = {std::move(*projection), {node}, {node.input(0)}};
  } else {
    match = (node.is("MatMulInteger") ? match_integer_matmul : match_dequantized_matmul)(graph, node, first_member);
  }
  if (match) {
    take_epilogue(graph, *match);
  }
  return match;
}

void fuse_with_siblings(const kit::Graph& graph, ProjectionMatch first, const std::deque<kit::Node>& later_readers) {
  kit::Fusion fusion{.inputs = first.inputs};
  std::vector<Projection> projections;
  const auto add = [&](ProjectionMatch& match) {
    if (match.addend) {
      match.projection.addend_input = kit::enlist(fusion.inputs, match.addend);
    }
    fusion.name += (fusion.name.empty() ? "" : "|") + kit::fusion_name(match.members);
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
        sibling->projection.input == projections.front().input) {
      add(*sibling);
    }
  }
  if (fusion.members.size() > 1) {
    fusion.steps.create = [projections = std::move(projections)](kit::Node node, void* /*backend*/) {
      return create_linear(node, projections);
    };
    graph.fuse(std::move(fusion));
  }
}

}  // namespace

void fuse_linear_layers(const kit::Graph& graph) {
  std::vector<kit::Node> matmuls;
  std::unordered_map<const tenon_tensor*, std::deque<kit::Node>> readers;
  graph.for_each_node([&](kit::Node node) {
    if (node.is("Gemm") || node.is("MatMul") || node.is("MatMulInteger") || is_matmul_nbits(node)) {
      matmuls.push_back(node);
      readers[node.input(0).raw()].push_back(node);
    }
  });
  for (const kit::Node node : matmuls) {
    std::deque<kit::Node>& later_readers = readers[node.input(0).raw()];
    later_readers.pop_front();
    if (std::optional<ProjectionMatch> match = match_projection(graph, node, 0)) {
      fuse_with_siblings(graph, std::move(*match), later_readers);
    }
  }
}

}  // namespace tenon::cpu
