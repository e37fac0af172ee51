// Decodes and encodes single elements.
#include "tests/support/elements.hpp"

#include <cstddef>
#include <stdexcept>
#include <string>
#include <type_traits>

#include "tenon/kit/half.hpp"
#include "tenon/kit/packed.hpp"
#include "tenon/kit/small_float.hpp"

namespace tenon::testing {
namespace {

/// Calls `visit` with the element itself, if its type is one of these.
template <typename... Types, typename Visit>
bool visit_as(const Tensor& tensor, std::int64_t index, const Visit& visit) {
  return ((tensor.dtype() == dtype_of<Types> && (visit(static_cast<Types*>(tensor.data())[index]), true)) || ...);
}

template <typename Visit>
bool visit_plain(const Tensor& tensor, std::int64_t index, const Visit& visit) {
  if (!is_float(tensor.dtype()) && !is_integer(tensor.dtype()) && tensor.dtype() != DType::boolean) {
    throw std::logic_error(std::string(name_of(tensor.dtype())) + " elements are not real numbers");
  }
  return visit_as<bool, std::int8_t, std::int16_t, std::int32_t, std::int64_t, std::uint8_t, std::uint16_t,
                  std::uint32_t, std::uint64_t, kit::Float16, kit::BFloat16, float, double>(tensor, index, visit);
}

}  // namespace

Number element(const Tensor& tensor, std::int64_t index) {
  Number value = 0;
  if (visit_plain(tensor, index, [&value](auto stored) { value = stored; })) {
    return value;
  }
  const DType dtype = tensor.dtype();
  const auto* bytes = static_cast<const std::byte*>(tensor.data());
  const std::uint8_t code = kit::load_packed(bytes, index, bits_of(dtype));
  if (is_float(dtype)) {
    return dtype == DType::float8_e8m0 ? kit::PowerOfTwo::decode(code) : kit::SmallFloat::of(dtype).decode(code);
  }
  return is_signed(dtype) ? kit::load_packed_signed(bytes, index, bits_of(dtype)) : code;
}

void set_element(const Tensor& tensor, std::int64_t index, Number value) {
  const auto real = static_cast<double>(value);
  const auto store = [&]<typename T>(T& stored) {
    if constexpr (std::is_integral_v<T>) {
      stored = static_cast<T>(value);
    } else {
      stored = static_cast<T>(real);
    }
  };
  if (visit_plain(tensor, index, store)) {
    return;
  }
  const DType dtype = tensor.dtype();
  unsigned code = 0;
  if (dtype == DType::float8_e8m0) {
    code = kit::PowerOfTwo::encode(real, kit::PowerOfTwo::Rounding::nearest, false);
  } else if (is_float(dtype)) {
    code = kit::SmallFloat::of(dtype).encode(real, false);
  } else {
    code = static_cast<unsigned>(static_cast<int>(value));
  }
  kit::store_packed(static_cast<std::byte*>(tensor.data()), index, bits_of(dtype), code);
}

}  // namespace tenon::testing
