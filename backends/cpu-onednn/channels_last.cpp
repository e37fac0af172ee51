// Converts between the dense and the channels-last layout.
#include "channels_last.hpp"

#include <algorithm>
#include <type_traits>

#include "arithmetic.hpp"
#include "movement/transpose.hpp"
#include "tenon/kit/half.hpp"

namespace tenon::cpu {
namespace {

constexpr std::int64_t block = 32;
constexpr std::int64_t elements_per_thread = 16384;

template <typename From, typename To>
void transpose_block(const From* source, std::int64_t source_stride, To* target, std::int64_t target_stride,
                     std::int64_t rows, std::int64_t columns) {
  if constexpr (std::is_same_v<From, std::uint32_t>) {
    transpose_words(source, source_stride, target, target_stride, rows, columns);
  } else {
    for (std::int64_t column = 0; column < columns; ++column) {
      for (std::int64_t row = 0; row < rows; ++row) {
        target[column * target_stride + row] = static_cast<To>(source[row * source_stride + column]);
      }
    }
  }
}

/// Transposes each image as a matrix of channels and pixels, in blocks that stay in the first-level cache.
template <typename From, typename To = From>
void transpose(const kit::Call& call) {
  const kit::Tensor source(call.raw()->inputs[0]);
  const kit::Tensor target(call.raw()->outputs[0]);
  std::int64_t rows = source.size(1);
  std::int64_t columns = kit::product(source.shape().subspan(2));
  if (source.layout() != nullptr) {
    std::swap(rows, columns);
  }
  const std::int64_t column_blocks = divide_up(columns, block);
  const std::int64_t blocks = divide_up(rows, block) * column_blocks;
  const auto copy_blocks = [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
    for (std::int64_t index = begin; index < end; ++index) {
      const std::int64_t start = index / blocks * rows * columns;
      const std::int64_t row = index % blocks / column_blocks * block;
      const std::int64_t column = index % column_blocks * block;
      transpose_block(source.data<From>() + start + row * columns + column, columns,
                      target.data<To>() + start + column * rows + row, rows, std::min(block, rows - row),
                      std::min(block, columns - column));
    }
  };
  call.host().parallel_ranges(source.size(0) * blocks, elements_per_thread / (block * block), copy_blocks);
}

void convert(const kit::Call& call) {
  const kit::Tensor source(call.raw()->inputs[0]);
  if (source.layout() == &widened_channels_last) {
    return transpose<float, kit::Float16>(call);
  }
  if (call.raw()->outputs[0]->layout == &widened_channels_last) {
    return transpose<kit::Float16, float>(call);
  }
  switch (bits_of(source.dtype())) {
    case 8: return transpose<std::uint8_t>(call);
    case 16: return transpose<std::uint16_t>(call);
    case 32: return transpose<std::uint32_t>(call);
    case 64: return transpose<std::uint64_t>(call);
    default: kit::failed("the channels-last layout does not hold ", source.dtype());
  }
}

std::uint64_t stored_bytes(const tenon_layout* layout, const tenon_tensor* tensor) {
  const kit::Tensor stored(tensor);
  return byte_size(layout == &widened_channels_last ? DType::float32 : stored.dtype(), stored.count());
}

tenon_status guarded_convert(const tenon_layout* /*layout*/, const tenon_call* call, tenon_error* error) {
  return kit::guard(error, [&] { convert({call, error}); });
}

}  // namespace

const tenon_layout channels_last{sizeof(tenon_layout), "channels-last", nullptr, stored_bytes, guarded_convert};
const tenon_layout widened_channels_last{sizeof(tenon_layout), "widened channels-last", nullptr, stored_bytes,
                                         guarded_convert};

}  // namespace tenon::cpu
