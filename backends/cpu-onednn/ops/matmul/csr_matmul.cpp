// The matmul of a CSR matrix by a dense one, whose rows the threads share by the number of stored values.
#include <algorithm>
#include <ranges>

#include "ops/matmul/kernels.hpp"
#include "tenon/kit/sparse_pattern.hpp"

namespace tenon::cpu {
namespace {

constexpr std::int64_t multiplications_per_thread = 1 << 15;

template <typename T>
void multiply_sparse(const kit::Call& call) {
  const kit::SparsePattern pattern(call.input(1), call.input(2));
  const kit::Tensor dense = call.input(3);
  const std::int64_t width = kit::product(dense.shape().subspan(1));
  const T* const values = call.input(0).data<T>();
  const T* const lines = dense.data<T>();
  T* const output = call.output().data<T>();

  // A row costs one more than it stores, since an empty one must be cleared.
  const auto rows = std::views::iota(std::int64_t{0}, pattern.run_count());
  const auto first_row_from = [&](std::int64_t cost) {
    return std::ranges::partition_point(rows, [&](std::int64_t row) { return pattern.begin(row) + row < cost; }) -
           rows.begin();
  };
  const auto multiply_rows = [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
    for (std::int64_t row = first_row_from(begin), last = first_row_from(end); row < last; ++row) {
      pattern.check_run(row, dense.size(0));
      T* __restrict const sums = output + (row * width);
      std::fill_n(sums, width, T{0});
      for (std::int64_t position = pattern.begin(row); position < pattern.end(row); ++position) {
        const T value = values[position];
        const T* const line = lines + (pattern.index(position) * width);
        for (std::int64_t column = 0; column < width; ++column) {
          sums[column] += value * line[column];
        }
      }
    }
  };
  call.host().parallel_ranges(call.input(0).count() + pattern.run_count(),
                              multiplications_per_thread / std::max<std::int64_t>(width, 1), multiply_rows);
}

kit::Refusal refuse_unless_wide_floats(kit::Node node) {
  const DType dtype = node.input(0).dtype();
  return dtype == DType::float32 || dtype == DType::float64 ? "" : kit::message(dtype, " is not supported");
}

void multiply_csr(const kit::Call& call) {
  (call.input(0).dtype() == DType::float32 ? multiply_sparse<float> : multiply_sparse<double>)(call);
}

}  // namespace

void add_csr_matmul_kernel(kit::Registry& registry) {
  registry.kernel({"tenon.sparse", "CsrMatMul"}, {.supports = refuse_unless_wide_floats, .run = multiply_csr});
}

}  // namespace tenon::cpu
