// Einsum, and its decomposition into matmuls from left to right.
#include "shape_inference/rules/math/einsum.hpp"

#include <algorithm>
#include <numeric>

#include "core/ops/math/families.hpp"
#include "core/ops/math/shaping.hpp"

namespace tenon::math {
namespace {

bool contains(const Integers& labels, std::int64_t label) {
  return std::find(labels.begin(), labels.end(), label) != labels.end();
}

/// The labels that are in `others`, or those that are not.
Integers filtered(Integers labels, const Integers& others, bool keeps_shared) {
  std::erase_if(labels, [&](std::int64_t label) { return contains(others, label) != keeps_shared; });
  return labels;
}

Integers chained(std::initializer_list<Integers> parts) {
  Integers all;
  for (const Integers& part : parts) {
    all.insert(all.end(), part.begin(), part.end());
  }
  return all;
}

/// A tensor with a label on each axis.
struct Labelled {
  Term value;
  Integers labels;

  /// The first axis with each of these labels.
  Integers axes(const Integers& wanted) const {
    Integers found;
    for (const std::int64_t label : wanted) {
      found.push_back(std::find(labels.begin(), labels.end(), label) - labels.begin());
    }
    return found;
  }
  Term sizes_at(const Integers& places) const { return value.then("Shape").then("Gather", {value.integers(places)}); }
  Term sizes(const Integers& wanted) const { return sizes_at(axes(wanted)); }
  /// The product of the sizes, as a list of one.
  Term count(const Integers& wanted) const {
    return wanted.empty() ? value.integers({1}) : sizes(wanted).then("ReduceProd");
  }
  Term permuted(const Integers& order) const {
    return std::is_sorted(order.begin(), order.end()) ? value : value.then("Transpose", {}, {{"perm", order}});
  }
  Term arranged(const Integers& order) const { return permuted(axes(order)); }
};

/// Merges two axes of one label into a last axis. Flattened, a diagonal is every (size + 1)th element.
Labelled diagonal(const Labelled& operand, std::int64_t first, std::int64_t second) {
  Integers others;
  Integers labels;
  for (std::int64_t axis = 0; axis < std::ssize(operand.labels); ++axis) {
    if (axis != first && axis != second) {
      others.push_back(axis);
      labels.push_back(operand.labels[axis]);
    }
  }
  labels.push_back(operand.labels[first]);
  const Term size = operand.sizes_at({first});
  const Term flat =
      reshaped(operand.permuted(chained({others, {first, second}})), joined({operand.sizes_at(others), size * size}));
  const Term places = size.number(0).then("Range", {size.then("Squeeze"), size.number(1)}) * (size + 1);
  return {flat.then("Gather", {places}, {{"axis", -1}}), labels};
}

Labelled without_repeats(Labelled operand) {
  for (std::int64_t axis = 0; axis < std::ssize(operand.labels); ++axis) {
    const std::int64_t first = operand.axes({operand.labels[axis]}).front();
    if (first != axis) {
      operand = diagonal(operand, first, axis);
      axis = 0;
    }
  }
  return operand;
}

Labelled summed_to(const Labelled& operand, const Integers& needed) {
  const Integers summed = filtered(operand.labels, needed, false);
  if (summed.empty()) {
    return operand;
  }
  const Term sum = operand.value.then("ReduceSum", {operand.value.integers(operand.axes(summed))}, {{"keepdims", 0}});
  return {sum, filtered(operand.labels, needed, true)};
}

/// Shaped [batch..., rows, inner]. MatMul broadcasts the batch, but an inner size of 1 has to be expanded.
Term as_matrices(const Labelled& operand, const Labelled& other, const Integers& batch, const Integers& inner) {
  const Integers own = filtered(operand.labels, other.labels, false);
  Labelled arranged{operand.arranged(chained({batch, own, inner})), chained({batch, own, inner})};
  const Builder& builder = operand.value.builder();
  const Shape shape = builder.shape(operand.value.id());
  const Shape other_shape = builder.shape(other.value.id());
  const bool may_differ = std::any_of(inner.begin(), inner.end(), [&](std::int64_t label) {
    return shape[operand.axes({label}).front()] != other_shape[other.axes({label}).front()];
  });
  if (may_differ) {
    arranged.value = arranged.value.then("Expand", {other.sizes(inner)});
  }
  if (own.size() == 1 && inner.size() == 1) {
    return arranged.value;
  }
  return reshaped(arranged.value, joined({arranged.sizes(batch), arranged.count(own), arranged.count(inner)}));
}

/// The matmul of two operands, summed over the labels that they share and that are not needed later.
Labelled contracted(const Labelled& left, const Labelled& right, const Integers& needed) {
  const Integers shared = filtered(left.labels, right.labels, true);
  const Integers batch = filtered(shared, needed, true);
  const Integers inner = filtered(shared, needed, false);
  const Integers rows = filtered(left.labels, shared, false);
  const Integers columns = filtered(right.labels, shared, false);

  Integers order(batch.size() + 2);
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[batch.size()], order.back());
  const Term transposed = as_matrices(right, left, batch, inner).then("Transpose", {}, {{"perm", order}});
  Labelled result{as_matrices(left, right, batch, inner).then("MatMul", {transposed}), chained({batch, rows, columns})};
  if (rows.size() != 1 || columns.size() != 1) {
    result.value = reshaped(result.value, joined({result.sizes(batch), left.sizes(rows), right.sizes(columns)}));
  }
  return result;
}

Term einsum(const Term& first, const Node& node) {
  Builder& builder = first.builder();
  Integers ranks;
  for (const ValueId input : node.inputs) {
    ranks.push_back(builder.rank(input));
  }
  const auto labels = rules::EinsumLabels::parse(node.attributes.text("equation"), ranks);
  Integers output(labels.output_rank);
  std::iota(output.begin(), output.end(), 0);
  const auto needed_after = [&](std::size_t input) {
    Integers needed = output;
    for (std::size_t later = input + 1; later < labels.inputs.size(); ++later) {
      needed = chained({needed, labels.inputs[later]});
    }
    return needed;
  };

  Labelled result = summed_to(without_repeats({first, labels.inputs[0]}), needed_after(0));
  for (std::size_t input = 1; input < node.inputs.size(); ++input) {
    const Integers needed = needed_after(input);
    const Labelled next = without_repeats({Term(builder, node.input(input)), labels.inputs[input]});
    result = contracted(result, summed_to(next, chained({needed, result.labels})), needed);
  }
  return result.arranged(output);
}

}  // namespace

void define_einsum(OpRegistry& registry) {
  registry.define("Einsum", "Inputs...: T -> Output: T where T: number", 12)
      .required("equation", TENON_ATTRIBUTE_STRING)
      .rule(rules::einsum)
      .decomposition(formula(einsum))
      .form(
          "`labels` has a number for each axis of each input in turn, and `sizes` has the size of each label. The "
          "output's axes are the first labels, and the rest are summed over. An axis of size 1 broadcasts.");
}

}  // namespace tenon::math
