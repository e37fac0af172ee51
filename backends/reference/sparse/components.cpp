// The kernels that work on the components of sparse arrays.
#include <algorithm>
#include <numeric>

#include "elements.hpp"
#include "families.hpp"
#include "tenon/kit/sparse_pattern.hpp"
#include "tensor/target.hpp"

namespace tenon::reference {
namespace {

constexpr std::int64_t nowhere = -1;

kit::SparsePattern checked_pattern(kit::Tensor indices, kit::Tensor offsets, std::int64_t limit) {
  const kit::SparsePattern pattern(indices, offsets);
  pattern.check(limit);
  return pattern;
}

kit::Tensor size_rows(const kit::Call& call, std::size_t output, std::int64_t count, kit::Sizes row_shape) {
  Integers shape{count};
  shape.insert(shape.end(), row_shape.begin(), row_shape.end());
  return call.size_output(output, shape);
}

void give_list(const kit::Call& call, std::size_t output, const Integers& list) {
  if (call.output(output)) {
    write_all(size_rows(call, output, std::ssize(list), {}), list);
  }
}

/// Fills an output with the rows of `source` at these positions, and with zeros for `nowhere`.
void give_rows(const kit::Call& call, std::size_t output, kit::Tensor source, kit::Sizes row_shape,
               const Integers& positions) {
  const std::int64_t width = kit::product(row_shape);
  const Target target(size_rows(call, output, std::ssize(positions), row_shape));
  target.clear();
  for (std::int64_t row = 0; row < std::ssize(positions); ++row) {
    if (positions[row] != nowhere) {
      target.copy(row * width, source, positions[row] * width, width);
    }
  }
}

void to_csr(const kit::Call& call) {
  const kit::Tensor dense = call.input(0);
  Doubles elements(dense.size(1));
  Integers positions;
  Integers columns;
  Integers offsets{0};
  for (std::int64_t row = 0; row < dense.size(0); ++row) {
    read<double>(dense, row * dense.size(1), elements);
    for (std::int64_t column = 0; column < dense.size(1); ++column) {
      if (elements[column] != 0) {
        positions.push_back((row * dense.size(1)) + column);
        columns.push_back(column);
      }
    }
    offsets.push_back(std::ssize(columns));
  }
  give_rows(call, 0, dense, {}, positions);
  give_list(call, 1, columns);
  give_list(call, 2, offsets);
}

void to_row_sparse(const kit::Call& call) {
  const kit::Tensor dense = call.input(0);
  const kit::Sizes row_shape = dense.shape().subspan(1);
  Doubles elements(dense.count() > 0 ? kit::product(row_shape) : 0);
  Integers rows;
  for (std::int64_t row = 0; row < dense.size(0) && !elements.empty(); ++row) {
    read<double>(dense, row * std::ssize(elements), elements);
    if (std::ranges::any_of(elements, [](double element) { return element != 0; })) {
      rows.push_back(row);
    }
  }
  give_rows(call, 0, dense, row_shape, rows);
  give_list(call, 1, rows);
}

void sum_rows(const kit::Call& call) {
  const std::int64_t size = call.node().integer("size");
  Integers rows = read_integers(call.input(1));
  for (std::int64_t& row : rows) {
    if (row < -size || row >= size) {
      kit::invalid("row ", row, " is out of range for size ", size);
    }
    row += row < 0 ? size : 0;
  }
  Integers order(rows.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::int64_t position) { return rows[position]; });
  Integers distinct;
  for (const std::int64_t position : order) {
    if (distinct.empty() || distinct.back() != rows[position]) {
      distinct.push_back(rows[position]);
    }
  }

  const kit::Sizes row_shape = call.input(0).shape().subspan(call.input(1).rank());
  const std::int64_t width = kit::product(row_shape);
  const kit::Tensor sums = size_rows(call, 0, std::ssize(distinct), row_shape);
  with_wrapping_type(sums.dtype(), [&]<Wide T>(T) {
    auto next = order.begin();
    for (std::int64_t row = 0; row < std::ssize(distinct); ++row) {
      std::vector<T> sum(width);
      for (; next != order.end() && rows[*next] == distinct[row]; ++next) {
        std::ranges::transform(sum, read_range<T>(call.input(0), *next * width, width), sum.begin(), std::plus<>());
      }
      write<T>(sums, row * width, sum);
    }
  });
  give_list(call, 1, distinct);
}

void align(const kit::Call& call) {
  const std::int64_t size = call.node().integer("size");
  const bool keeps_all = call.node().text("keep") == "union";
  const kit::SparsePattern left = checked_pattern(call.input(1), call.input(4), size);
  const kit::SparsePattern right = checked_pattern(call.input(3), call.input(5), size);
  Integers from_left;
  Integers from_right;
  Integers indices;
  Integers offsets{0};
  for (std::int64_t run = 0; run < left.run_count(); ++run) {
    std::int64_t in_left = left.begin(run);
    std::int64_t in_right = right.begin(run);
    while (in_left < left.end(run) || in_right < right.end(run)) {
      const std::int64_t left_index = in_left < left.end(run) ? left.index(in_left) : size;
      const std::int64_t right_index = in_right < right.end(run) ? right.index(in_right) : size;
      const std::int64_t left_position = left_index <= right_index ? in_left++ : nowhere;
      const std::int64_t right_position = right_index <= left_index ? in_right++ : nowhere;
      if (keeps_all || left_index == right_index) {
        from_left.push_back(left_position);
        from_right.push_back(right_position);
        indices.push_back(std::min(left_index, right_index));
      }
    }
    offsets.push_back(std::ssize(indices));
  }
  const kit::Sizes row_shape = call.input(0).shape().subspan(1);
  give_rows(call, 0, call.input(0), row_shape, from_left);
  give_rows(call, 1, call.input(2), row_shape, from_right);
  give_list(call, 2, indices);
  give_list(call, 3, offsets);
}

void csr_coordinates(const kit::Call& call) {
  const kit::SparsePattern pattern = checked_pattern(call.input(0), call.input(1), call.node().integer("size"));
  auto* coordinate = call.output().data<std::int64_t>();
  for (std::int64_t row = 0; row < pattern.run_count(); ++row) {
    for (std::int64_t position = pattern.begin(row); position < pattern.end(row); ++position) {
      *coordinate++ = row;
      *coordinate++ = pattern.index(position);
    }
  }
}

/// A counting sort by column, which leaves the rows of each in order.
void csr_transpose(const kit::Call& call) {
  const std::int64_t size = call.node().integer("size");
  const kit::SparsePattern pattern = checked_pattern(call.input(1), call.input(2), size);
  Integers starts(size + 1);
  for (const std::int64_t column : call.input(1).elements<std::int64_t>()) {
    ++starts[column + 1];
  }
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  write_all(call.output(2), starts);
  const Target values(call.output(0));
  for (std::int64_t row = 0; row < pattern.run_count(); ++row) {
    for (std::int64_t position = pattern.begin(row); position < pattern.end(row); ++position) {
      const std::int64_t place = starts[pattern.index(position)]++;
      values.copy(place, call.input(0), position);
      call.output(1).data<std::int64_t>()[place] = row;
    }
  }
}

void csr_matmul(const kit::Call& call) {
  const kit::Tensor dense = call.input(3);
  const kit::SparsePattern pattern = checked_pattern(call.input(1), call.input(2), dense.size(0));
  const std::int64_t width = kit::product(dense.shape().subspan(1));
  with_wrapping_type(dense.dtype(), [&]<Wide T>(T) {
    std::vector<T> line(width);
    for (std::int64_t row = 0; row < pattern.run_count(); ++row) {
      std::vector<T> sums(width);
      for (std::int64_t position = pattern.begin(row); position < pattern.end(row); ++position) {
        const T value = read_one<T>(call.input(0), position);
        read<T>(dense, pattern.index(position) * width, line);
        for (std::int64_t column = 0; column < width; ++column) {
          sums[column] += value * line[column];
        }
      }
      write<T>(call.output(), row * width, sums);
    }
  });
}

}  // namespace

void add_sparse_kernels(kit::Registry& registry) {
  constexpr const char* domain = "tenon.sparse";
  registry.kernel({domain, "ToCsr"}, to_csr);
  registry.kernel({domain, "ToRowSparse"}, to_row_sparse);
  registry.kernel({domain, "SumRows"}, sum_rows);
  registry.kernel({domain, "Align"}, align);
  registry.kernel({domain, "CsrCoordinates"}, csr_coordinates);
  registry.kernel({domain, "CsrTranspose"}, csr_transpose);
  registry.kernel({domain, "CsrMatMul"}, csr_matmul);
}

}  // namespace tenon::reference
