// The sparse forms of element-wise operators, which apply the operator itself to the stored values.
#include <algorithm>

#include "core/ops/sparse/families.hpp"

namespace tenon::sparse {
namespace {

ValueId apply(const SparseNode& call, std::vector<ValueId> operands) {
  return call.builder.op(call.node.op, std::move(operands), call.node.attributes);
}

/// The size of the axis along which an array's indices run.
std::int64_t indexed_size(const Components& array, const Integers& shape) {
  return array.storage == StorageKind::csr ? shape.back() : shape.front();
}

/// Where the stored values lie, as GatherND and ScatterND take it.
ValueId coordinates(const SparseNode& call, const Components& array) {
  if (array.storage == StorageKind::row_sparse) {
    return call.builder.op("Unsqueeze", {array.indices, call.builder.integers({1})});
  }
  return call.add("CsrCoordinates", {array.indices, array.offsets}, 1, {{"size", call.output_shape().back()}}).front();
}

/// What of a dense input meets the stored values of an array, in a shape that broadcasts to theirs.
ValueId sample(const SparseNode& call, std::size_t input, const Components& array) {
  Builder& builder = call.builder;
  const ValueId dense = call.inputs[input].values;
  const Integers whole = call.output_shape();
  Integers shape = call.input_shape(input);
  if (shape.empty()) {
    return dense;
  }
  shape.insert(shape.begin(), whole.size() - shape.size(), 1);
  if (array.storage == StorageKind::row_sparse) {
    return shape.front() == 1 ? dense : builder.op("Gather", {dense, array.indices});
  }
  if (shape.front() != 1 && shape.back() != 1) {
    return builder.op("GatherND", {dense, coordinates(call, array)});
  }
  const ValueId line = builder.op("Reshape", {dense, builder.integers({-1})});
  if (shape.front() != 1) {
    const ValueId rows =
        builder.op("Gather", {coordinates(call, array), builder.scalar(0, DType::int64)}, {{"axis", 1}});
    return builder.op("Gather", {line, rows});
  }
  return shape.back() == 1 ? line : builder.op("Gather", {line, array.indices});
}

/// Which input of two is sparse, if the other is dense and the sparse one is not broadcast.
std::optional<std::size_t> only_sparse_input(const SparseNode& call) {
  if (call.inputs.size() != 2 || call.inputs[0].is_sparse() == call.inputs[1].is_sparse()) {
    return std::nullopt;
  }
  const std::size_t input = call.inputs[0].is_sparse() ? 0 : 1;
  return call.input_shape(input) == call.output_shape() ? std::optional(input) : std::nullopt;
}

/// The operator on the values of the sparse input and on `other`, in the node's order.
ValueId apply_beside(const SparseNode& call, std::size_t input, ValueId other) {
  const ValueId values = call.inputs[input].values;
  return input == 0 ? apply(call, {values, other}) : apply(call, {other, values});
}

/// For an operator with f(0) = 0.
Lowered unary(const SparseNode& call) {
  if (call.inputs.size() != 1 || !can_be_sparse(call.builder.dtype(call.node.output()))) {
    return std::nullopt;
  }
  return std::vector{call.inputs[0].with(apply(call, {call.inputs[0].values}))};
}

Lowered shrink(const SparseNode& call) {
  return call.node.attributes.number("lambd") >= 0 ? unary(call) : std::nullopt;
}

/// Two sparse inputs, for an operator with f(0, 0) = 0.
Lowered aligned(const SparseNode& call, const char* keep) {
  if (call.inputs.size() != 2 || call.inputs[0].storage != call.inputs[1].storage ||
      call.input_shape(0) != call.input_shape(1)) {
    return std::nullopt;
  }
  const Components& left = call.inputs[0];
  const Components& right = call.inputs[1];
  const bool is_csr = left.storage == StorageKind::csr;
  const std::vector<ValueId> both =
      call.add("Align", {left.values, left.indices, right.values, right.indices, left.offsets, right.offsets},
               is_csr ? 4 : 3, {{"size", indexed_size(left, call.output_shape())}, {"keep", keep}});
  return std::vector{Components{left.storage, apply(call, {both[0], both[1]}), both[2], is_csr ? both[3] : no_value}};
}

Lowered on_union(const SparseNode& call) { return aligned(call, "union"); }
Lowered on_intersection(const SparseNode& call) { return aligned(call, "intersection"); }

/// A sparse input and a dense one, for an operator with f(0, x) = f(x, 0) = 0.
Lowered scaled(const SparseNode& call) {
  const std::optional<std::size_t> input = only_sparse_input(call);
  if (!input) {
    return std::nullopt;
  }
  const Components& array = call.inputs[*input];
  return std::vector{array.with(apply_beside(call, *input, sample(call, 1 - *input, array)))};
}

/// The same where only f(0, x) = 0.
Lowered divided(const SparseNode& call) { return call.inputs[0].is_sparse() ? scaled(call) : std::nullopt; }

/// A dense input with a sparse one added or subtracted. Where the result overwrites the dense input, ScatterND works in
/// place, and so touches only what the sparse one stores.
Lowered updated(const SparseNode& call) {
  const std::optional<std::size_t> input = only_sparse_input(call);
  if (!input || call.input_shape(1 - *input) != call.output_shape()) {
    return std::nullopt;
  }
  Builder& builder = call.builder;
  const ValueId dense = call.inputs[1 - *input].values;
  const ValueId places = coordinates(call, call.inputs[*input]);
  const ValueId changed = apply_beside(call, *input, builder.op("GatherND", {dense, places}));
  const bool is_negated = *input == 0 && call.node.is("Sub");
  const ValueId rest = is_negated ? apply(call, {builder.scalar(0, builder.dtype(dense)), dense}) : dense;
  return std::vector{Components::dense(builder.op("ScatterND", {rest, places, changed}))};
}

/// For an operator that reads no elements, and whose rule gives the result.
Lowered from_shape(const SparseNode& call) {
  const ValueType type = call.builder.type(call.node.output());
  if (!type.contents) {
    return std::nullopt;
  }
  const ConstantPtr sizes = Constant::from_integers(type.dtype, call.output_shape(), *constants_of(*type.contents));
  return std::vector{Components::dense(call.builder.constant(sizes))};
}

}  // namespace

void add_elementwise_forms(OpRegistry& registry) {
  const auto add = [&](std::initializer_list<const char*> names, Lowered (*lower)(const SparseNode&)) {
    for (const char* name : names) {
      registry.add(SparseForm{.domain = "", .op = name, .lower = lower});
    }
  };
  add({"Abs", "Neg", "Sign", "Ceil", "Floor", "Round", "Sqrt", "Erf", "IsNaN", "IsInf", "Identity", "Cast"}, unary);
  add({"Sin", "Tan", "Asin", "Atan", "Sinh", "Tanh", "Asinh", "Atanh"}, unary);
  add({"Relu", "LeakyRelu", "ThresholdedRelu", "Elu", "Selu", "Gelu", "Softsign", "HardSwish", "Mish", "Swish"}, unary);
  add({"Shrink"}, shrink);
  add({"Add", "Sub", "Sum", "Mean", "Min", "Max", "Less", "Greater", "Or", "Xor", "BitwiseOr", "BitwiseXor"}, on_union);
  add({"Mul", "And", "BitwiseAnd"}, on_intersection);
  add({"Mul", "And", "BitwiseAnd"}, scaled);
  add({"Div", "PRelu"}, divided);
  add({"Add", "Sub", "Sum"}, updated);
  add({"Shape", "Size"}, from_shape);
}

}  // namespace tenon::sparse
