// Quantised activations: floats that are one of 256 multiples of a step, and the ways in which they are stored.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "tenon/dtype.hpp"
#include "tenon/kit/host.hpp"

namespace tenon::cpu {

/// A code from 0 to 255 stands for `step * (code - zero)`.
struct Coding {
  float step = 1;
  std::int32_t zero = 0;
};

/// For the scale and zero point of a tensor of this type.
inline Coding coding_of(DType dtype, float step, std::int32_t zero_point) {
  return {step, zero_point + (is_signed(dtype) ? 128 : 0)};
}

inline bool is_code(DType dtype) { return dtype == DType::int8 || dtype == DType::uint8; }

/// An int8 holds its code less 128.
enum class Storage : std::uint8_t { floats, bytes, signed_bytes, shorts };

inline Storage storage_of(DType codes) { return is_signed(codes) ? Storage::signed_bytes : Storage::bytes; }

constexpr std::int64_t element_bytes(Storage storage) {
  return storage == Storage::floats ? 4 : 1 + static_cast<int>(storage == Storage::shorts);
}

/// A pointer to floats, or to the codes that stand for them. It may be null.
template <typename Byte>
struct Values {
  using Float = std::conditional_t<std::is_const_v<Byte>, const float, float>;

  Values() = default;
  Values(Float* floats) : data(reinterpret_cast<Byte*>(floats)) {}  // NOLINT(google-explicit-constructor)
  Values(Byte* start, Storage stored_as, Coding coded_by) : data(start), storage(stored_as), coding(coded_by) {}

  explicit operator bool() const { return data != nullptr; }
  bool is_coded() const { return storage != Storage::floats; }
  Float* floats() const { return reinterpret_cast<Float*>(data); }
  Values<const Byte> readable() const { return {data, storage, coding}; }
  Values operator+(std::int64_t count) const {
    return {data != nullptr ? data + count * element_bytes(storage) : nullptr, storage, coding};
  }

  Byte* data = nullptr;
  Storage storage = Storage::floats;
  Coding coding;
};

/// Anything but shorts.
using Source = Values<const std::byte>;
using Target = Values<std::byte>;

/// A block of values on its way from one matrix to another. Strides count values.
struct Transfer {
  Source source;
  std::int64_t source_stride;
  Target target;
  std::int64_t target_stride;
  std::int64_t rows;
  std::int64_t columns;
};

/// A coded target gets the nearest codes, as from QuantizeLinear.
void copy_values(const Transfer& transfer);
void copy_values(kit::Host host, Source source, Target target, std::int64_t count);

/// For a target of floats.
void add_values(const Transfer& transfer);

}  // namespace tenon::cpu
