// Finds attention that is spelled out around a Softmax:
//   MatMul(Where(IsNaN(w), 0, w), values) with w = Softmax(mask(scale * MatMul(queries, keys)))
// The guard, the mask and the scale may be missing. Transposes and scales of the operands are taken too.
#include <optional>
#include <utility>

#include "families.hpp"
#include "kernels/attention.hpp"
#include "kernels/launch.hpp"

namespace tenon::cuda {
namespace {

/// The fused node reads the queries, the keys, the values and any mask, in that order.
struct Match {
  Integers orders[3];  ///< For each of the three, the axes of the input that make a stack of [position, feature].
  Integers result_order;
  Scoring scoring;
};

std::unique_ptr<kit::Prepared> prepare(const Match& match, const kit::Preparation& node) {
  const auto operand = [&](std::size_t input) {
    return view_of(node.input(input).shape()).permuted(match.orders[input]);
  };
  const kit::StridedView mask = node.input(3) ? view_of(node.input(3).shape()) : kit::StridedView();
  const kit::StridedView result = view_of(node.output().shape()).permuted(match.result_order);
  const AttentionJob job = plan_attention({operand(0), operand(1), operand(2), mask, result}, match.scoring);
  return kit::prepared([job](const kit::Call& call) {
    AttentionJob bound = job;
    bound.queries = source_of(call.input(0));
    bound.keys = source_of(call.input(1));
    bound.values = source_of(call.input(2));
    bound.mask = source_of(call.input(3));
    bound.result = target_of(call.output());
    launch_attention(call, bound);
  });
}

std::optional<float> number_in(kit::Node node, std::size_t input) {
  const kit::Tensor value = node.input(input);
  if (!value.is_constant() || !is_floating(value.dtype()) || value.count() != 1) {
    return std::nullopt;
  }
  return Source{node.constant<std::byte>(value).data(), value.dtype()}.as_float(0);
}

/// A node that multiplies `operand` by `factor`. It tests as false for any other.
struct Scaling {
  explicit Scaling(kit::Node node) {
    const bool is_division = node.is("Div");
    for (std::size_t side = is_division ? 1 : 0; (is_division || node.is("Mul")) && side < 2; ++side) {
      const std::optional<float> number = number_in(node, side);
      if (number && std::isnormal(*number) && node.input(1 - side).rank() == node.output().rank()) {
        operand = node.input(1 - side);
        factor = is_division ? 1 / *number : *number;
      }
    }
  }
  explicit operator bool() const { return static_cast<bool>(operand); }

  kit::Tensor operand;
  float factor = 1;
};

class Matcher {
 public:
  explicit Matcher(const kit::Graph& graph) : graph_(graph) {}

  void fuse_around(kit::Node softmax) {
    const kit::Tensor scores = softmax.input(0);
    if (!is_floating(scores.dtype()) || scores.rank() < 2 || softmax.integer("axis") != scores.rank() - 1) {
      return;
    }
    fusion_.members.push_back(softmax);
    const kit::Tensor weights = past_guard(softmax.output());
    const kit::Node mixing = graph_.sole_consumer(weights);
    const kit::Node scoring = owned_producer(before_scales(before_mask(scores)));
    if (!is_matrix_product(mixing) || mixing.input(1) == weights || !is_matrix_product(scoring)) {
      return;
    }
    fusion_.members.insert(fusion_.members.end(), {scoring, mixing});
    fusion_.inputs = {trace(scoring.input(0), 0), trace(scoring.input(1), 1), trace(mixing.input(1), 2), mask_};
    fusion_.outputs = {past_transpose(mixing.output())};
    fusion_.steps.prepare = [match = match_](const kit::Preparation& node) { return prepare(match, node); };
    graph_.fuse(std::move(fusion_));
  }

 private:
  static bool is_matrix_product(kit::Node node) {
    return node.is("MatMul") && node.input(0).rank() >= 2 && node.input(1).rank() >= 2;
  }

  /// The producer of a value that only one node reads.
  kit::Node owned_producer(kit::Tensor value) const {
    return graph_.sole_consumer(value) ? graph_.producer(value) : kit::Node();
  }

  kit::Tensor past_guard(kit::Tensor weights) {
    for (std::size_t index = 0; graph_.consumer_count(weights) == 2 && index < 2; ++index) {
      const kit::Node test = graph_.consumer(weights, index);
      const kit::Node where = test.is("IsNaN") ? graph_.sole_consumer(test.output()) : kit::Node();
      if (where.is("Where") && where.input(2) == weights && number_in(where, 1) == 0.0F) {
        match_.scoring.replaces_nan = true;
        fusion_.members.insert(fusion_.members.end(), {test, where});
        return where.output();
      }
    }
    return weights;
  }

  bool comes_from_product(kit::Tensor value) const {
    while (const Scaling scaling{owned_producer(value)}) {
      value = scaling.operand;
    }
    return owned_producer(value).is("MatMul");
  }

  kit::Tensor before_mask(kit::Tensor masked) {
    const kit::Node node = owned_producer(masked);
    const auto take = [&](Masking masking, std::size_t mask, std::size_t scores) {
      match_.scoring.masking = masking;
      mask_ = node.input(mask);
      fusion_.members.push_back(node);
      return node.input(scores);
    };
    if (node.is("Add") && node.input(0) != node.input(1)) {
      return comes_from_product(node.input(0)) ? take(Masking::add, 1, 0) : take(Masking::add, 0, 1);
    }
    for (std::size_t side = 1; node.is("Where") && side <= 2; ++side) {
      if (const std::optional<float> filler = number_in(node, side)) {
        match_.scoring.filler = *filler;
        return take(side == 1 ? Masking::fill_where : Masking::fill_unless, 0, 3 - side);
      }
    }
    return masked;
  }

  kit::Tensor before_scales(kit::Tensor value) {
    while (const Scaling scaling{owned_producer(value)}) {
      fusion_.members.push_back(owned_producer(value));
      match_.scoring.scale *= scaling.factor;
      value = scaling.operand;
    }
    return value;
  }

  /// Gives the fused node's input, which is `value` or what it was transposed and scaled from.
  kit::Tensor trace(kit::Tensor value, std::size_t input) {
    Integers& order = match_.orders[input] = storage_order(value.rank(), nullptr);
    if (input == 1) {
      std::swap(order[order.size() - 2], order.back());
    }
    while (true) {
      value = input == 2 ? value : before_scales(value);
      const kit::Node transpose = owned_producer(value);
      if (!transpose.is("Transpose")) {
        return value;
      }
      for (std::int64_t& axis : order) {
        axis = transpose.integers("perm")[axis];
      }
      fusion_.members.push_back(transpose);
      value = transpose.input(0);
    }
  }

  kit::Tensor past_transpose(kit::Tensor result) {
    match_.result_order = storage_order(result.rank(), nullptr);
    const kit::Node transpose = graph_.sole_consumer(result);
    if (!transpose.is("Transpose")) {
      return result;
    }
    for (std::int64_t axis = 0; axis < result.rank(); ++axis) {
      match_.result_order[transpose.integers("perm")[axis]] = axis;
    }
    fusion_.members.push_back(transpose);
    return transpose.output();
  }

  const kit::Graph& graph_;
  kit::Fusion fusion_{"ScaledDotProductAttention"};
  kit::Tensor mask_;
  Match match_;
};

}  // namespace

void fuse_attention(const kit::Graph& graph) {
  graph.for_each_node([&](kit::Node node) {
    if (node.is("Softmax")) {
      Matcher(graph).fuse_around(node);
    }
  });
}

}  // namespace tenon::cuda
