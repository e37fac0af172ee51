// Converts between the dense and the channels-last layout.
#include "channels_last.hpp"

#include <algorithm>

namespace tenon::cpu {
namespace {

constexpr std::int64_t block = 32;
constexpr std::int64_t elements_per_thread = 16384;

/// Transposes a stack of matrices, in blocks that stay in the first-level cache.
template <typename Element>
void transpose(const kit::Call& call, std::int64_t matrices, std::int64_t rows, std::int64_t columns) {
  const std::int64_t row_blocks = (rows + block - 1) / block;
  const std::int64_t column_blocks = (columns + block - 1) / block;
  const std::int64_t blocks = row_blocks * column_blocks;
  const auto copy_blocks = [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
    for (std::int64_t index = begin; index < end; ++index) {
      const std::int64_t start = index / blocks * rows * columns;
      const Element* source = static_cast<const Element*>(call.raw()->inputs[0]->data) + start;
      Element* target = static_cast<Element*>(call.raw()->outputs[0]->data) + start;
      const std::int64_t first_row = index % blocks / column_blocks * block;
      const std::int64_t first_column = index % column_blocks * block;
      const std::int64_t last_row = std::min(rows, first_row + block);
      const std::int64_t last_column = std::min(columns, first_column + block);
      for (std::int64_t column = first_column; column < last_column; ++column) {
        for (std::int64_t row = first_row; row < last_row; ++row) {
          target[column * rows + row] = source[row * columns + column];
        }
      }
    }
  };
  call.host().parallel_ranges(matrices * blocks, elements_per_thread / (block * block), copy_blocks);
}

void convert(const kit::Call& call, kit::Tensor source) {
  if (source.count() == 0) {
    return;
  }
  std::int64_t rows = source.size(1);
  std::int64_t columns = kit::product(source.shape().subspan(2));
  if (source.layout() != nullptr) {
    std::swap(rows, columns);
  }
  switch (bits_of(source.dtype())) {
    case 8: return transpose<std::uint8_t>(call, source.size(0), rows, columns);
    case 16: return transpose<std::uint16_t>(call, source.size(0), rows, columns);
    case 32: return transpose<std::uint32_t>(call, source.size(0), rows, columns);
    case 64: return transpose<std::uint64_t>(call, source.size(0), rows, columns);
    default: kit::failed("the channels-last layout does not hold ", source.dtype());
  }
}

}  // namespace

const tenon_layout channels_last{
    .size = sizeof(tenon_layout),
    .name = "channels-last",
    .byte_size = [](const tenon_layout* /*layout*/, const tenon_tensor* tensor) -> std::uint64_t {
      return kit::Tensor(tensor).byte_size();
    },
    .convert =
        [](const tenon_layout* /*layout*/, const tenon_call* call, tenon_error* error) {
          return kit::guard(error, [&] { convert({call, error}, kit::Tensor(call->inputs[0])); });
        },
};

}  // namespace tenon::cpu
