// Conversions between every element type and the three wide types.
#include "elements.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>

#include "tenon/kit/guard.hpp"
#include "tenon/kit/half.hpp"
#include "tenon/kit/packed.hpp"
#include "tenon/kit/small_float.hpp"

namespace tenon::reference {
namespace {

/// The lowest bits of the integer part, which stops at the ends of int64, or for a uint64 at its own upper end.
template <typename Integer>
Integer truncated(double value) {
  if (std::isnan(value)) {
    return 0;
  }
  if (value < 0x1p63) {
    return static_cast<Integer>(static_cast<std::int64_t>(std::max(value, -0x1p63)));
  }
  if constexpr (std::is_same_v<Integer, std::uint64_t>) {
    return value < 0x1p64 ? static_cast<Integer>(value) : std::numeric_limits<Integer>::max();
  } else {
    return static_cast<Integer>(std::numeric_limits<std::int64_t>::max());
  }
}

/// A double that rounds to a narrower float as the value itself would: its last bit records what it drops.
template <typename T>
double before_narrowing(T value) {
  if constexpr (std::is_integral_v<T>) {
    constexpr T dropped = 0xFFF;
    if (std::abs(static_cast<double>(value)) >= 0x1p53 && (value & dropped) != 0) {
      return static_cast<double>((value & ~dropped) | (dropped + 1));
    }
  }
  return static_cast<double>(value);
}

template <typename To, typename From>
To convert(From value) {
  if constexpr (std::is_class_v<From>) {
    return convert<To>(static_cast<float>(value));
  } else if constexpr (std::is_class_v<To>) {
    return To(before_narrowing(value));
  } else if constexpr (std::is_same_v<To, bool>) {
    return value != 0;
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    return truncated<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

/// Calls `visit(Stored{})` if the element type has a C++ type, and says whether it has.
template <typename Visit>
bool with_stored_type(DType dtype, const Visit& visit) {
  const auto offer = [&]<typename... Stored>(Stored... examples) {
    return ((dtype == dtype_of<Stored> && (visit(examples), true)) || ...);
  };
  return offer(float{}, double{}, kit::Float16{}, kit::BFloat16{}, bool{}, std::int64_t{}, std::int32_t{},
               std::int16_t{}, std::int8_t{}, std::uint64_t{}, std::uint32_t{}, std::uint16_t{}, std::uint8_t{});
}

void require_number(DType dtype) {
  if (!is_float(dtype) && !is_integer(dtype)) {
    kit::unsupported("elements of type ", dtype, " are neither integers nor floats");
  }
}

template <Wide T, typename Stored>
T load(Elements source, std::int64_t position) {
  // A bool is read as a byte, since any byte but 0 is true.
  std::conditional_t<std::is_same_v<Stored, bool>, std::uint8_t, Stored> element;
  std::memcpy(&element, source.data + (position * std::int64_t{sizeof element}), sizeof element);
  return convert<T>(static_cast<Stored>(element));
}

/// Reads a type of at most 8 bits that C++ lacks.
double load_small(Elements source, std::int64_t position) {
  const int bits = bits_of(source.dtype);
  if (is_signed(source.dtype)) {
    return kit::load_packed_signed(source.data, position, bits);
  }
  const std::uint8_t encoded = kit::load_packed(source.data, position, bits);
  if (source.dtype == DType::float8_e8m0) {
    return kit::PowerOfTwo::decode(encoded);
  }
  return is_float(source.dtype) ? kit::SmallFloat::of(source.dtype).decode(encoded) : encoded;
}

template <typename T>
std::uint8_t encode_small(DType dtype, T value) {
  if (dtype == DType::float8_e8m0) {
    return kit::PowerOfTwo::encode(before_narrowing(value), kit::PowerOfTwo::Rounding::up, true);
  }
  return is_float(dtype) ? kit::SmallFloat::of(dtype).encode(before_narrowing(value), true)
                         : convert<std::uint8_t>(value);
}

template <Wide T>
void store(DType dtype, std::byte* data, std::int64_t first, std::span<const T> values) {
  const bool is_stored = with_stored_type(dtype, [&]<typename Stored>(Stored) {
    std::byte* next = data + (first * std::int64_t{sizeof(Stored)});
    for (const T value : values) {
      const auto element = convert<Stored>(value);
      std::memcpy(next, &element, sizeof element);
      next += sizeof element;
    }
  });
  if (is_stored) {
    return;
  }
  require_number(dtype);
  for (const T value : values) {
    kit::store_packed(data, first++, bits_of(dtype), encode_small(dtype, value));
  }
}

}  // namespace

template <Wide T>
Reader<T>::Reader(Elements source) : source_(source) {
  if (!with_stored_type(source.dtype, [&]<typename Stored>(Stored) { load_ = load<T, Stored>; })) {
    require_number(source.dtype);
    load_ = [](Elements small, std::int64_t position) { return convert<T>(load_small(small, position)); };
  }
}

template <Wide T>
void read(Elements source, std::int64_t first, std::span<T> values) {
  const bool is_read = with_stored_type(source.dtype, [&]<typename Stored>(Stored) {
    std::ranges::generate(values, [&] { return load<T, Stored>(source, first++); });
  });
  if (!is_read) {
    std::ranges::generate(values, [&first, reader = Reader<T>(source)] { return reader[first++]; });
  }
}

template <Wide T>
void write(kit::Tensor target, std::int64_t first, std::span<const T> values) {
  const std::int64_t end = first + std::ssize(values);
  if (first < 0 || end > target.count()) {
    kit::failed("a kernel wrote elements ", first, " to ", end, " of an output that has ", target.count());
  }
  store(target.dtype(), target.data(), first, values);
  // The bits after the last packed element must be zero.
  if (const std::int64_t used = end * bits_of(target.dtype()) % 8; used != 0 && end == target.count()) {
    target.data()[target.byte_size() - 1] &= static_cast<std::byte>((1U << used) - 1);
  }
}

double rounded_to(DType dtype, double value) {
  std::array<std::byte, sizeof(double)> element{};
  store<double>(dtype, element.data(), 0, {&value, 1});
  return read_one<double>({dtype, element.data()});
}

template class Reader<double>;
template class Reader<std::int64_t>;
template class Reader<std::uint64_t>;
template void read(Elements, std::int64_t, std::span<double>);
template void read(Elements, std::int64_t, std::span<std::int64_t>);
template void read(Elements, std::int64_t, std::span<std::uint64_t>);
template void write(kit::Tensor, std::int64_t, std::span<const double>);
template void write(kit::Tensor, std::int64_t, std::span<const std::int64_t>);
template void write(kit::Tensor, std::int64_t, std::span<const std::uint64_t>);

}  // namespace tenon::reference
