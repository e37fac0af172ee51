// Matmuls, Einsum and determinants.
#include <algorithm>
#include <cmath>
#include <map>

#include "indices.hpp"
#include "math/batched_matmul.hpp"
#include "math/elementwise.hpp"
#include "math/parts.hpp"
#include "tenon/kit/broadcast.hpp"
#include "tenon/kit/strides.hpp"

namespace tenon::reference::math {
namespace {

void matmul(const kit::Call& call) {
  const StackShapes shapes(call.input(0).shape(), call.input(1).shape(), call.output().shape());
  with_wrapping_type(call.output().dtype(), [&]<Wide T>(T) {
    write_all(call.output(), multiply_stacks<T>(call.host(), shapes, call.input(0), call.input(1)));
  });
}

template <Wide T>
T factor(kit::Node node, const char* name) {
  const float value = node.real(name);
  return read_one<T>({DType::float32, &value});
}

template <Wide T>
void gemm_in(const kit::Call& call) {
  const kit::Node node = call.node();
  const kit::Tensor output = call.output();
  const Matrix left{call.input(0), 0, node.flag("transA")};
  const Matrix right{call.input(1), 0, node.flag("transB")};
  const MatmulSizes sizes{output.size(0), call.input(0).size(left.is_transposed ? 0 : 1), output.size(1)};
  std::vector<T> results = multiply<T>(call.host(), sizes, left, right);
  const T alpha = factor<T>(node, "alpha");
  const T beta = factor<T>(node, "beta");
  const std::vector<T> addends =
      call.input(2) && beta != 0 ? read_broadcast<T>(call, 2, {0, output.count()}) : std::vector<T>(results.size());
  for (std::size_t index = 0; index < results.size(); ++index) {
    results[index] = (alpha * results[index]) + (beta * addends[index]);
  }
  write_all(output, results);
}

void gemm(const kit::Call& call) {
  with_wrapping_type(call.output().dtype(), [&]<Wide T>(T) { gemm_in<T>(call); });
}

/// One matmul for each group, of the rows that select it.
void grouped_matmul(const kit::Call& call) {
  const std::int64_t inner = call.input(0).size(1);
  const std::int64_t columns = call.output().size(2);
  std::map<std::int64_t, Integers> selections_by_group;
  for (std::int64_t selection = 0; const std::int64_t group : read_integers(call.input(2))) {
    if (group < 0 || group >= call.input(1).size(0)) {
      kit::invalid("index ", group, " is out of range for ", call.input(1).size(0), " groups");
    }
    selections_by_group[group].push_back(selection++);
  }
  for (const auto& [group, selections] : selections_by_group) {
    Doubles rows(selections.size() * inner);
    for (std::size_t row = 0; row < selections.size(); ++row) {
      const std::int64_t token = selections[row] / call.output().size(1);
      read<double>(call.input(0), token * inner, std::span(rows).subspan(row * inner, inner));
    }
    const Matrix weights{call.input(1), group * inner * columns, call.node().flag("transB")};
    Doubles results = multiply<double>(call.host(), {std::ssize(selections), inner, columns}, {rows}, weights);
    const Doubles bias = call.input(3) ? read_range<double>(call.input(3), group * columns, columns) : Doubles(columns);
    for (std::size_t row = 0; row < selections.size(); ++row) {
      const std::span<double> result = std::span(results).subspan(row * columns, columns);
      std::ranges::transform(result, bias, result.begin(), std::plus());
      write<double>(call.output(), selections[row] * columns, result);
    }
  }
}

/// Sums one product for each combination of the labels' values.
template <Wide T>
void einsum_in(const kit::Call& call) {
  const kit::Sizes sizes = call.node().integers("sizes");
  const std::int64_t* label = call.node().integers("labels").data();
  std::vector<std::vector<T>> operands;
  std::vector<Integers> label_strides;
  for (std::size_t input = 0; input < call.input_count(); ++input) {
    const kit::Sizes shape = call.input(input).shape();
    operands.push_back(read_all<T>(call.input(input)));
    Integers& strides = label_strides.emplace_back(sizes.size(), 0);
    for (const std::int64_t stride : kit::broadcast_strides(shape, shape)) {
      strides[*label++] += stride;
    }
  }
  const Integers output_strides = kit::contiguous_strides(call.output().shape());
  std::vector<T> sums(call.output().count());
  for (const Index& index : Indices(sizes)) {
    T product = 1;
    for (std::size_t input = 0; input < operands.size(); ++input) {
      product *= operands[input][offset_of(index, label_strides[input])];
    }
    sums[offset_of(kit::Sizes(index).first(output_strides.size()), output_strides)] += product;
  }
  write_all(call.output(), sums);
}

void einsum(const kit::Call& call) {
  with_wrapping_type(call.output().dtype(), [&]<Wide T>(T) { einsum_in<T>(call); });
}

/// By Gaussian elimination, with the largest pivot of each column.
double determinant_of(Doubles matrix, std::int64_t size) {
  if (std::any_of(matrix.begin(), matrix.end(), [](double element) { return std::isnan(element); })) {
    return std::nan("");
  }
  const auto row = [&](std::int64_t index) { return matrix.data() + (index * size); };
  double determinant = 1;
  for (std::int64_t column = 0; column < size; ++column) {
    std::int64_t pivot = column;
    for (std::int64_t below = column + 1; below < size; ++below) {
      pivot = std::abs(row(below)[column]) > std::abs(row(pivot)[column]) ? below : pivot;
    }
    if (row(pivot)[column] == 0) {
      return 0;
    }
    if (pivot != column) {
      std::swap_ranges(row(pivot), row(pivot + 1), row(column));
      determinant = -determinant;
    }
    determinant *= row(column)[column];
    for (std::int64_t below = column + 1; below < size; ++below) {
      const double ratio = row(below)[column] / row(column)[column];
      for (std::int64_t later = column + 1; later < size; ++later) {
        row(below)[later] -= ratio * row(column)[later];
      }
    }
  }
  return determinant;
}

void determinant(const kit::Call& call) {
  const std::int64_t size = call.input(0).size(-1);
  Doubles results(call.output().count());
  for (std::int64_t index = 0; index < std::ssize(results); ++index) {
    results[index] = determinant_of(read_range<double>(call.input(0), index * size * size, size * size), size);
  }
  write_all(call.output(), results);
}

}  // namespace

void add_linear_algebra(kit::Registry& registry) {
  registry.kernel("MatMul", {.run = matmul, .flags = TENON_KERNEL_UNALIGNED_CONSTANTS});
  registry.kernel("Gemm", {.run = gemm, .flags = TENON_KERNEL_UNALIGNED_CONSTANTS});
  registry.kernel("GroupedMatMul", {.run = grouped_matmul, .flags = TENON_KERNEL_UNALIGNED_CONSTANTS});
  registry.kernel("Einsum", einsum);
  registry.kernel("Det", determinant);
}

}  // namespace tenon::reference::math
