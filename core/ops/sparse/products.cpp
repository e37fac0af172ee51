// The sparse forms of matrix products, transposes and sums.
#include "core/ops/sparse/families.hpp"

namespace tenon::sparse {
namespace {

/// A dense or CSR operand of a product, which may be meant transposed.
struct Factor {
  Components array;
  Integers shape;
  bool is_transposed = false;

  Factor flipped() const { return {array, shape, !is_transposed}; }
};

Factor factor(const SparseNode& call, std::size_t input, bool is_transposed = false) {
  return {call.inputs[input], call.input_shape(input), is_transposed};
}

ValueId flip(Builder& builder, ValueId dense) {
  return builder.rank(dense) == 2 ? builder.op("Transpose", {dense}) : dense;
}

/// The components of the factor as it is meant.
Components settled(const SparseNode& call, const Factor& operand) {
  const Components& array = operand.array;
  if (!operand.is_transposed) {
    return array;
  }
  if (!array.is_sparse()) {
    return Components::dense(flip(call.builder, array.values));
  }
  const std::vector<ValueId> parts =
      call.add("CsrTranspose", {array.values, array.indices, array.offsets}, 3, {{"size", operand.shape.back()}});
  return {StorageKind::csr, parts[0], parts[1], parts[2]};
}

ValueId csr_product(const SparseNode& call, const Factor& left, const Factor& right) {
  const Components matrix = settled(call, left);
  return call.add("CsrMatMul", {matrix.values, matrix.indices, matrix.offsets, settled(call, right).values}, 1).front();
}

std::optional<ValueId> product(const SparseNode& call, const Factor& left, const Factor& right) {
  const auto can_multiply = [](const Factor& matrix, const Factor& other) {
    return matrix.array.storage == StorageKind::csr && !other.array.is_sparse() && other.shape.size() <= 2;
  };
  if (can_multiply(left, right)) {
    return csr_product(call, left, right);
  }
  if (can_multiply(right, left)) {
    return flip(call.builder, csr_product(call, right.flipped(), left.flipped()));
  }
  return std::nullopt;
}

Lowered matmul(const SparseNode& call) {
  const std::optional<ValueId> result = product(call, factor(call, 0), factor(call, 1));
  return result ? Lowered({Components::dense(*result)}) : std::nullopt;
}

Lowered gemm(const SparseNode& call) {
  Builder& builder = call.builder;
  const Attributes& attributes = call.node.attributes;
  const bool is_scaled = attributes.real("alpha") != 1 || attributes.real("beta") != 1;
  if (is_scaled && !is_float(builder.dtype(call.node.output()))) {
    return std::nullopt;
  }
  const std::optional<ValueId> plain =
      product(call, factor(call, 0, attributes.flag("transA")), factor(call, 1, attributes.flag("transB")));
  const bool has_addend = call.node.input(2) != no_value && attributes.real("beta") != 0;
  if (!plain || (has_addend && call.inputs[2].is_sparse())) {
    return std::nullopt;
  }
  const auto times = [&](ValueId value, std::string_view name) {
    const float number = attributes.real(name);
    return number == 1 ? value : builder.op("Mul", {value, builder.scalar(number, builder.dtype(value))});
  };
  const ValueId result = times(*plain, "alpha");
  return std::vector{
      Components::dense(has_addend ? builder.op("Add", {result, times(call.inputs[2].values, "beta")}) : result)};
}

Lowered transpose(const SparseNode& call) {
  if (call.inputs[0].storage != StorageKind::csr) {
    return std::nullopt;
  }
  return std::vector{settled(call, factor(call, 0, call.fact("perm").front() == 1))};
}

Lowered in_output_shape(const SparseNode& call, ValueId result) {
  Builder& builder = call.builder;
  return std::vector{
      Components::dense(builder.op("Reshape", {result, builder.integers(call.output_shape())}, {{"allowzero", 1}}))};
}

/// Over all axes, for a reduction to which zeros add nothing.
Lowered total(const SparseNode& call) {
  if (!call.inputs[0].is_sparse() || call.fact("axes").size() != call.input_shape(0).size()) {
    return std::nullopt;
  }
  return in_output_shape(call, call.builder.op(call.node.op, {call.inputs[0].values}));
}

/// The sums of the rows or of the columns of a matrix, as its product with ones.
Lowered line_sums(const SparseNode& call) {
  const Integers axes = call.fact("axes");
  if (call.inputs[0].storage != StorageKind::csr || axes.size() != 1) {
    return std::nullopt;
  }
  Builder& builder = call.builder;
  const Factor matrix = factor(call, 0, axes.front() == 0);
  const Integers length{matrix.shape[axes.front()]};
  const ValueId ones =
      builder.op("Expand", {builder.scalar(1, builder.dtype(call.node.output())), builder.integers(length)});
  return in_output_shape(call, csr_product(call, matrix, {Components::dense(ones), length}));
}

}  // namespace

void add_product_forms(OpRegistry& registry) {
  const auto add = [&](const char* name, Lowered (*lower)(const SparseNode&)) {
    registry.add(SparseForm{.domain = "", .op = name, .lower = lower});
  };
  add("MatMul", matmul);
  add("Gemm", gemm);
  add("Transpose", transpose);
  add("ReduceSum", line_sums);
  for (const char* name : {"ReduceSum", "ReduceSumSquare", "ReduceL1", "ReduceL2"}) {
    add(name, total);
  }
}

}  // namespace tenon::sparse
