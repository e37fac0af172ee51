// The sparse forms of matmuls, transposes and sums.
#include "core/ops/sparse/families.hpp"

namespace tenon::sparse {
namespace {

/// A dense or CSR operand of a matmul, which the node may read transposed.
struct Matrix {
  Components array;
  Integers shape;
  bool is_transposed = false;

  Matrix flipped() const { return {array, shape, !is_transposed}; }
};

Matrix matrix_at(const SparseNode& call, std::size_t input, bool is_transposed = false) {
  return {call.inputs[input], call.input_shape(input), is_transposed};
}

ValueId flip(Builder& builder, ValueId dense) {
  return builder.rank(dense) == 2 ? builder.op("Transpose", {dense}) : dense;
}

/// The components of the matrix, after any transposition.
Components oriented(const SparseNode& call, const Matrix& operand) {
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

ValueId csr_matmul(const SparseNode& call, const Matrix& left, const Matrix& right) {
  const Components matrix = oriented(call, left);
  return call.add("CsrMatMul", {matrix.values, matrix.indices, matrix.offsets, oriented(call, right).values}, 1)
      .front();
}

std::optional<ValueId> sparse_matmul(const SparseNode& call, const Matrix& left, const Matrix& right) {
  const auto can_multiply = [](const Matrix& matrix, const Matrix& other) {
    return matrix.array.storage == StorageKind::csr && !other.array.is_sparse() && other.shape.size() <= 2;
  };
  if (can_multiply(left, right)) {
    return csr_matmul(call, left, right);
  }
  if (can_multiply(right, left)) {
    return flip(call.builder, csr_matmul(call, right.flipped(), left.flipped()));
  }
  return std::nullopt;
}

Lowered matmul(const SparseNode& call) {
  const std::optional<ValueId> result = sparse_matmul(call, matrix_at(call, 0), matrix_at(call, 1));
  return result ? Lowered({Components::dense(*result)}) : std::nullopt;
}

Lowered gemm(const SparseNode& call) {
  Builder& builder = call.builder;
  const Attributes& attributes = call.node.attributes;
  const bool is_scaled = attributes.number("alpha") != 1 || attributes.number("beta") != 1;
  if (is_scaled && !is_float(builder.dtype(call.node.output()))) {
    return std::nullopt;
  }
  const std::optional<ValueId> plain =
      sparse_matmul(call, matrix_at(call, 0, attributes.flag("transA")), matrix_at(call, 1, attributes.flag("transB")));
  const bool has_addend = call.node.input(2) != no_value && attributes.number("beta") != 0;
  if (!plain || (has_addend && call.inputs[2].is_sparse())) {
    return std::nullopt;
  }
  const auto times = [&](ValueId value, std::string_view name) {
    const float number = attributes.number(name);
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
  return std::vector{oriented(call, matrix_at(call, 0, call.fact("perm").front() == 1))};
}

Lowered in_output_shape(const SparseNode& call, ValueId result) {
  Builder& builder = call.builder;
  return std::vector{Components::dense(reshape_to(builder, result, {builder.integers(call.output_shape())}))};
}

/// Over all axes, for a reduction to which zeros add nothing.
Lowered total(const SparseNode& call) {
  if (!call.inputs[0].is_sparse() || call.fact("axes").size() != call.input_shape(0).size()) {
    return std::nullopt;
  }
  return in_output_shape(call, call.builder.op(call.node.op, {call.inputs[0].values}));
}

/// The sums of the rows or of the columns of a matrix, as its matmul with ones.
Lowered line_sums(const SparseNode& call) {
  const Integers axes = call.fact("axes");
  if (call.inputs[0].storage != StorageKind::csr || axes.size() != 1) {
    return std::nullopt;
  }
  Builder& builder = call.builder;
  const Matrix matrix = matrix_at(call, 0, axes.front() == 0);
  const Integers length{matrix.shape[axes.front()]};
  const ValueId ones =
      builder.op("Expand", {builder.scalar(1, builder.dtype(call.node.output())), builder.integers(length)});
  return in_output_shape(call, csr_matmul(call, matrix, {Components::dense(ones), length}));
}

}  // namespace

void add_matmul_forms(OpRegistry& registry) {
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
