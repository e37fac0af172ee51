// Fuses a rotary embedding that is spelled x * cos + Concat(-second half of x, first half of x) * sin.
#include <algorithm>
#include <utility>

#include "layouts/widened.hpp"
#include "ops/attention/heads.hpp"
#include "passes/passes.hpp"
#include "tenon/kit/pattern.hpp"

namespace tenon::cpu {
namespace {

enum RotaryInput : std::uint8_t { source, cosines, sines };
/// A Transpose that makes x is the last member, if there is one.
enum RotaryMember : std::uint8_t { first_half, second_half, negation, concat, sine_term, cosine_term, sum, transpose };

/// Whether a Slice takes the half of each row that begins at `start`, and everything along the other axes.
bool takes_half(kit::Node slice, std::int64_t start) {
  const kit::Sizes starts = slice.integers("starts");
  const kit::Sizes steps = slice.integers("steps");
  return 2 * slice.output().size(-1) == slice.input(0).size(-1) &&
         2 * slice.output().count() == slice.input(0).count() && starts.back() == start &&
         std::all_of(steps.begin(), steps.end(), [](std::int64_t step) { return step == 1; });
}

void rotate(const float* x, const float* cosine, const float* sine, float* __restrict result, std::int64_t half) {
  for (std::int64_t low = 0, high = half; low < half; ++low, ++high) {
    result[low] = x[low] * cosine[low] - x[high] * sine[low];
    result[high] = x[high] * cosine[high] + x[low] * sine[high];
  }
}

std::unique_ptr<kit::Prepared> prepare_rotation(const kit::Preparation& node) {
  const kit::Sizes order = node.member_count() > transpose ? node.member(transpose).integers("perm") : kit::Sizes();
  const std::array operands{Heads::of(node.input(source), order), Heads::of(node.input(cosines)),
                            Heads::of(node.input(sines))};
  const HeadAxes shape = as_head_axes(node.output().shape(), 1);
  const std::int64_t features = shape.back();
  if (!takes_half(node.member(first_half), 0) || !takes_half(node.member(second_half), features / 2) ||
      operands[cosines].shape.back() != features || operands[sines].shape.back() != features) {
    kit::unsupported("the slices are not the two halves of each row, or the angles repeat along it");
  }
  compute_in_float32(node);
  return kit::prepared([operands, shape, features](const kit::Call& call) {
    constexpr std::int64_t elements_per_thread = 8192;
    const std::int64_t positions = shape[2];
    const auto rotate_heads = [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
      for (std::int64_t index = begin; index < end; ++index) {
        const std::int64_t batch = index / shape[1];
        const std::int64_t head = index % shape[1];
        for (std::int64_t position = 0; position < positions; ++position) {
          const auto row = [&](RotaryInput input) {
            return call.input(input).data<float>() + operands[input].offset_of(batch, head, position);
          };
          float* const result = call.output().data<float>() + (index * positions + position) * features;
          rotate(row(source), row(cosines), row(sines), result, features / 2);
        }
      }
    };
    call.host().parallel_ranges(shape[0] * shape[1], elements_per_thread / (positions * features), rotate_heads);
  });
}

/// The members in their order, from the Concat that swaps the halves.
std::vector<kit::Node> match_rotation(const kit::Graph& graph, kit::Node swap) {
  const kit::Node minus = kit::private_producer(graph, swap.input(0));
  const kit::Node second = minus.is("Neg") ? kit::private_producer(graph, minus.input(0)) : kit::Node();
  const kit::Node first = kit::private_producer(graph, swap.input(1));
  const kit::Node by_sines = graph.sole_consumer(swap.output());
  const kit::Node total = by_sines.is("Mul") ? graph.sole_consumer(by_sines.output()) : kit::Node();
  if (!first.is("Slice") || !second.is("Slice") || first.input(0) != second.input(0) || !total.is("Add")) {
    return {};
  }
  const kit::Node by_cosines = kit::private_producer(graph, kit::other_input(total, by_sines.output()));
  if (!by_cosines.is("Mul") || (by_cosines.input(0) != first.input(0) && by_cosines.input(1) != first.input(0))) {
    return {};
  }
  return {first, second, minus, swap, by_sines, by_cosines, total};
}

}  // namespace

void fuse_rotary_embeddings(const kit::Graph& graph) {
  graph.for_each_node([&](kit::Node node) {
    if (!node.is("Concat") || node.input_count() != 2 || !is_float32_or_16(node.output().dtype()) ||
        node.integer("axis") != node.output().rank() - 1) {
      return;
    }
    std::vector<kit::Node> members = match_rotation(graph, node);
    if (members.empty() || members[sum].output().rank() > 4) {
      return;
    }
    const kit::Tensor x = members[first_half].input(0);
    std::vector inputs{x, kit::other_input(members[cosine_term], x),
                       kit::other_input(members[sine_term], node.output())};
    const kit::Tensor output = members[sum].output();
    if (const kit::Node producer = graph.producer(x); producer.is("Transpose") && !x.is_result() &&
                                                      graph.consumer_count(x) == 3 &&
                                                      producer.integers("perm").back() == x.rank() - 1) {
      members.push_back(producer);
      inputs[source] = producer.input(0);
    }
    graph.fuse({"RotateHalves", std::move(members), std::move(inputs), {output}, {.prepare = prepare_rotation}});
  });
}

}  // namespace tenon::cpu
