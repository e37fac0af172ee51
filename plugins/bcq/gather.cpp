// BCQGather: decodes only the rows or columns that are asked for.
#include <algorithm>
#include <array>

#include "operators.hpp"

namespace tenon::bcq {
namespace {

/// About the elements that are worth a thread.
constexpr std::int64_t grain = 8192;

class Indices {
 public:
  /// Checks every index, so that reading one needs no check.
  Indices(kit::Tensor tensor, std::int64_t size) : tensor_(tensor), size_(size) {
    for (std::int64_t position = 0; position < count(); ++position) {
      if (given(position) < -size || given(position) >= size) {
        kit::invalid("index ", given(position), " is out of range for an axis of size ", size);
      }
    }
  }

  std::int64_t count() const { return tensor_.count(); }
  std::int64_t operator[](std::int64_t position) const {
    const std::int64_t index = given(position);
    return index < 0 ? index + size_ : index;
  }

 private:
  std::int64_t given(std::int64_t position) const {
    return tensor_.dtype() == DType::int32 ? tensor_.data<std::int32_t>()[position]
                                           : tensor_.data<std::int64_t>()[position];
  }

  kit::Tensor tensor_;
  std::int64_t size_;
};

class CodedMatrix {
 public:
  explicit CodedMatrix(const kit::Call& call)
      : clusters_(call.input(gather::clusters).elements<const std::int32_t>()),
        scales_(call.input(gather::scales).data<float>()),
        binary_(call.input(gather::binary).data<std::uint32_t>()),
        words_(call.input(gather::binary).size(1)) {}

  std::int64_t rows() const {
    std::int64_t total = 0;
    for (std::size_t entry = 1; entry < clusters_.size(); entry += 2) {
      total += clusters_[entry];
    }
    return total;
  }

  /// Writes `count` elements of a row, from the columns that `column_at(position)` gives.
  template <typename ColumnAt>
  void decode(std::int64_t row, std::int64_t count, const ColumnAt& column_at, float* result) const {
    std::fill_n(result, count, 0.0F);
    for_each_row(clusters_, row, row + 1, [&](std::int64_t /*row*/, std::int64_t first_plane, std::int64_t bits) {
      for (std::int64_t plane = first_plane; plane < first_plane + bits; ++plane) {
        const std::uint32_t* signs = binary_ + (plane * words_);
        const std::array<float, 2> terms{-scales_[plane], scales_[plane]};
        for (std::int64_t position = 0; position < count; ++position) {
          const auto column = static_cast<std::uint64_t>(column_at(position));
          result[position] += terms[(signs[column / 32] >> (column % 32)) & 1U];
        }
      }
    });
  }

 private:
  std::span<const std::int32_t> clusters_;
  const float* scales_;
  const std::uint32_t* binary_;
  std::int64_t words_;
};

void run(const kit::Call& call) {
  const CodedMatrix matrix(call);
  const std::int64_t columns = call.node().integer("hidden_size");
  const bool picks_rows = call.node().integer("axis") == 0;
  const Indices indices(call.input(gather::indices), picks_rows ? matrix.rows() : columns);
  const std::int64_t lines = picks_rows ? indices.count() : matrix.rows();
  const std::int64_t length = picks_rows ? columns : indices.count();
  const auto every_column = [](std::int64_t position) { return position; };
  const auto picked_column = [&indices](std::int64_t position) { return indices[position]; };
  auto* result = call.output().data<float>();
  call.host().parallel_ranges(lines, grain / (length + 1), [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
    for (std::int64_t line = begin; line < end; ++line) {
      if (picks_rows) {
        matrix.decode(indices[line], length, every_column, result + (line * length));
      } else {
        matrix.decode(line, length, picked_column, result + (line * length));
      }
    }
  });
}

}  // namespace

void add_gather_kernel(kit::Registry& registry) { registry.kernel({domain, "BCQGather"}, run); }

}  // namespace tenon::bcq
