// Fuses a product by constant weights with its bias, activation and residual, and with its siblings.
#include <deque>
#include <ranges>
#include <unordered_map>
#include <utility>

#include "fusion_name.hpp"
#include "matmul/kernels.hpp"
#include "matmul/linear.hpp"
#include "patterns.hpp"
#include "quantized/kernels.hpp"

namespace tenon::cpu {
namespace {

/// Enough for the queries, keys and values. More would keep the results of distant layers alive.
constexpr std::size_t most_siblings = 3;

/// Looking no further for them keeps the pass linear in the readers of a value.
constexpr std::size_t most_candidates = 8;

using Match = ProjectionMatch;

/// The reshapes that alone read the match's output, one after another, and the value that they end in.
struct Reshapes {
  std::vector<kit::Node> nodes;
  kit::Tensor value;

  Reshapes(const kit::Graph& graph, const Match& match) : value(match.output()) {
    for (kit::Node next = graph.sole_consumer(value); only_reshapes(next); next = graph.sole_consumer(value)) {
      nodes.push_back(next);
      value = next.output();
    }
  }

  void extend(Match& match, const std::vector<kit::Node>& readers) const {
    match.members.insert(match.members.end(), nodes.begin(), nodes.end());
    match.members.insert(match.members.end(), readers.begin(), readers.end());
  }
};

/// Takes in a constant that is added to each row, or a number that scales the results.
bool absorb_affine(const kit::Graph& graph, Match& match) {
  const Reshapes reshapes(graph, match);
  const kit::Tensor value = reshapes.value;
  const kit::Node reader = graph.sole_consumer(value);
  Projection& projection = match.projection;
  if (const std::optional<float> factor = scaling_of(reader, value)) {
    if (reader.is("Div") && !has_exact_reciprocal(*scalar_constant(reader, reader.input(1)))) {
      return false;
    }
    projection.scale *= *factor;
    for (float& bias : projection.bias) {
      bias *= *factor;
    }
  } else if (!reader.is("Add") || value.rank() < 1 || value.size(-1) != projection.columns ||
             !add_to_bias(projection, reader, other_input(reader, value))) {
    return false;
  }
  reshapes.extend(match, {reader});
  return true;
}

void absorb_activation(const kit::Graph& graph, Match& match) {
  const Reshapes reshapes(graph, match);
  if (const std::optional<ActivationMatch> found = match_activation(graph, reshapes.value)) {
    match.projection.activation = found->activation;
    reshapes.extend(match, found->members);
  }
}

void absorb_combination(const kit::Graph& graph, Match& match) {
  const Reshapes reshapes(graph, match);
  const kit::Node reader = graph.sole_consumer(reshapes.value);
  if (!reader.is("Add") && !reader.is("Mul")) {
    return;
  }
  const kit::Tensor other = other_input(reader, reshapes.value);
  if (other != reshapes.value && reader.same_shape(other, reshapes.value)) {
    match.projection.combination = reader.is("Add") ? Projection::Combination::add : Projection::Combination::multiply;
    match.combined = other;
    reshapes.extend(match, {reader});
  }
}

std::optional<Match> match_product(const kit::Graph& graph, kit::Node node, std::size_t first_member) {
  if (std::optional<Projection> projection = find_projection(node, first_member)) {
    return Match{std::move(*projection), {node}, {node.input(0)}};
  }
  return node.is("MatMulInteger") ? match_integer_product(graph, node, first_member)
                                  : match_dequantized_product(graph, node, first_member);
}

std::optional<Match> match_projection(const kit::Graph& graph, kit::Node node, std::size_t first_member) {
  std::optional<Match> match = match_product(graph, node, first_member);
  if (match) {
    while (absorb_affine(graph, *match)) {
    }
    absorb_activation(graph, *match);
    absorb_combination(graph, *match);
  }
  return match;
}

class Proposal {
 public:
  explicit Proposal(Match first) : fusion_{.inputs = first.inputs} { add(std::move(first)); }

  std::size_t member_count() const { return fusion_.members.size(); }
  std::size_t projection_count() const { return projections_.size(); }

  /// A projection that combines stays alone, since what it combines with may come from a sibling.
  bool admits(const Match& sibling) const {
    const Projection& first = projections_.front();
    return first.combination == Projection::Combination::none && !sibling.combined &&
           sibling.inputs == fusion_.inputs && sibling.projection.input == first.input;
  }

  void add(Match match) {
    if (match.combined) {
      match.projection.combined_input = enlist(fusion_.inputs, match.combined);
    }
    fusion_.name += (fusion_.name.empty() ? "" : "|") + joined_operators(match.members);
    fusion_.members.insert(fusion_.members.end(), match.members.begin(), match.members.end());
    fusion_.outputs.push_back(match.output());
    projections_.push_back(std::move(match.projection));
  }

  void submit(const kit::Graph& graph) {
    fusion_.steps.create = [projections = std::move(projections_)](kit::Node node, void* /*backend*/) {
      return create_linear(node, projections);
    };
    graph.fuse(std::move(fusion_));
  }

 private:
  kit::Fusion fusion_;
  std::vector<Projection> projections_;
};

void add_siblings(const kit::Graph& graph, const std::deque<kit::Node>& later_readers, Proposal& proposal) {
  for (const kit::Node node : later_readers | std::views::take(most_candidates)) {
    if (proposal.projection_count() == most_siblings || !graph.producer(node.output())) {
      continue;
    }
    if (std::optional<Match> match = match_projection(graph, node, proposal.member_count());
        match && proposal.admits(*match)) {
      proposal.add(std::move(*match));
    }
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
    const bool is_claimed = !graph.producer(node.output());
    if (std::optional<Match> match = is_claimed ? std::nullopt : match_projection(graph, node, 0)) {
      Proposal proposal(std::move(*match));
      add_siblings(graph, later_readers, proposal);
      if (proposal.member_count() > 1) {
        proposal.submit(graph);
      }
    }
  }
}

}  // namespace tenon::cpu
