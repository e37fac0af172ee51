// Stores, converts and compares the elements of constants.
#include "shape_inference/constant.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <string_view>
#include <type_traits>
#include <utility>

#include "shape_inference/dim.hpp"
#include "shape_inference/fail.hpp"
#include "tenon/kit/half.hpp"

namespace tenon {
namespace {

/// Where the elements of every empty constant lie.
constexpr std::max_align_t no_elements{};

class OwnedBytes : public ConstantSource {
 public:
  explicit OwnedBytes(std::size_t size) : bytes_(std::make_unique_for_overwrite<std::byte[]>(size)) {}

  std::byte* data() { return bytes_.get(); }

 private:
  std::unique_ptr<std::byte[]> bytes_;
};

template <typename Visit>
void visit_number_type(DType dtype, const Visit& visit) {
  switch (dtype) {
    case DType::boolean: return visit(bool{});
    case DType::int8: return visit(std::int8_t{});
    case DType::int16: return visit(std::int16_t{});
    case DType::int32: return visit(std::int32_t{});
    case DType::int64: return visit(std::int64_t{});
    case DType::uint8: return visit(std::uint8_t{});
    case DType::uint16: return visit(std::uint16_t{});
    case DType::uint32: return visit(std::uint32_t{});
    case DType::uint64: return visit(std::uint64_t{});
    case DType::float16: return visit(kit::Float16{});
    case DType::bfloat16: return visit(kit::BFloat16{});
    case DType::float32: return visit(float{});
    case DType::float64: return visit(double{});
    default: unsupported("{} elements cannot be read or written as plain numbers", dtype);
  }
}

/// Integers wrap. A float that is outside an integer type saturates, and NaN becomes 0.
template <typename To, typename From>
To convert(From value) {
  if constexpr (std::is_integral_v<To> && std::is_integral_v<From>) {
    return static_cast<To>(value);
  } else {
    const auto number = static_cast<double>(value);
    if constexpr (std::is_integral_v<To> && !std::is_same_v<To, bool>) {
      if (std::isnan(number)) {
        return 0;
      }
      if (number >= static_cast<double>(std::numeric_limits<To>::max())) {
        return std::numeric_limits<To>::max();
      }
      return static_cast<To>(std::max(number, static_cast<double>(std::numeric_limits<To>::min())));
    } else {
      return static_cast<To>(number);
    }
  }
}

template <typename Number>
ConstantPtr from_numbers(DType dtype, std::vector<std::int64_t> shape, std::span<const Number> values) {
  const std::int64_t count = checked_count(shape);
  if (std::cmp_not_equal(count, values.size())) {
    invalid("a tensor of shape {} has {} elements, got {}", shape, count, values.size());
  }
  const auto owned = std::make_shared<OwnedBytes>(byte_size(dtype, count));
  visit_number_type(dtype, [&]<typename T>(T /*type*/) {
    std::transform(values.begin(), values.end(), reinterpret_cast<T*>(owned->data()), convert<T, Number>);
  });
  return std::make_shared<Constant>(dtype, std::move(shape), owned->data(), owned);
}

template <typename Number>
std::vector<Number> to_numbers(const Constant& constant) {
  std::vector<Number> numbers(static_cast<std::size_t>(constant.count()));
  visit_number_type(constant.dtype(), [&]<typename T>(T /*type*/) {
    const std::byte* next = constant.unaligned_data();
    for (Number& number : numbers) {
      T element{};
      if constexpr (std::is_same_v<T, bool>) {
        element = *next != std::byte{0};
      } else {
        std::memcpy(&element, next, sizeof(T));
      }
      number = convert<Number>(element);
      next += sizeof(T);
    }
  });
  return numbers;
}

/// One block holds the table of strings, and then their text.
std::shared_ptr<OwnedBytes> copy_strings(std::span<const tenon_string> strings) {
  std::size_t size = strings.size_bytes();
  for (const tenon_string& string : strings) {
    size += string.length;
  }
  auto owned = std::make_shared<OwnedBytes>(size);
  auto* entry = reinterpret_cast<tenon_string*>(owned->data());
  char* text = reinterpret_cast<char*>(owned->data() + strings.size_bytes());
  for (const tenon_string& string : strings) {
    *entry++ = {text, string.length};
    text = std::copy_n(string.data, string.length, text);
  }
  return owned;
}

bool same_text(const tenon_string& left, const tenon_string& right) {
  return std::string_view(left.data, left.length) == std::string_view(right.data, right.length);
}

}  // namespace

std::int64_t checked_count(std::span<const std::int64_t> shape) {
  // The other sizes of an empty tensor count too, since its strides are their products.
  std::int64_t count = 1;
  bool is_empty = false;
  for (const std::int64_t size : shape) {
    if (size < 0) {
      invalid("shape {} has a negative size", shape);
    }
    is_empty = is_empty || size == 0;
    if (size != 0 && (__builtin_mul_overflow(count, size, &count) || count > largest_size)) {
      invalid("shape {} is too large", shape);
    }
  }
  return is_empty ? 0 : count;
}

Constant::Constant(DType dtype, std::vector<std::int64_t> shape, const std::byte* bytes,
                   std::shared_ptr<const ConstantSource> source)
    : dtype_(dtype),
      shape_(std::move(shape)),
      count_(checked_count(shape_)),
      bytes_(count_ == 0 ? reinterpret_cast<const std::byte*>(&no_elements) : bytes),
      source_(std::move(source)) {}

ConstantPtr Constant::copy_of(DType dtype, std::vector<std::int64_t> shape, const void* elements) {
  const std::int64_t count = checked_count(shape);
  std::shared_ptr<OwnedBytes> owned;
  if (dtype == DType::string) {
    owned = copy_strings({static_cast<const tenon_string*>(elements), static_cast<std::size_t>(count)});
  } else {
    const std::size_t size = tenon::byte_size(dtype, count);
    owned = std::make_shared<OwnedBytes>(size);
    std::copy_n(static_cast<const std::byte*>(elements), size, owned->data());
  }
  return std::make_shared<Constant>(dtype, std::move(shape), owned->data(), owned);
}

ConstantPtr Constant::from_integers(DType dtype, std::vector<std::int64_t> shape,
                                    std::span<const std::int64_t> values) {
  return from_numbers(dtype, std::move(shape), values);
}

ConstantPtr Constant::from_doubles(DType dtype, std::vector<std::int64_t> shape, std::span<const double> values) {
  return from_numbers(dtype, std::move(shape), values);
}

const void* Constant::data() const {
  const auto alignment = static_cast<std::uintptr_t>(std::clamp(bits_of(dtype_) / 8, 1, 8));
  if (reinterpret_cast<std::uintptr_t>(bytes_) % alignment == 0) {
    return bytes_;
  }
  std::call_once(aligned_once_, [this] {
    aligned_copy_ = std::make_unique_for_overwrite<std::byte[]>(byte_size());
    std::memcpy(aligned_copy_.get(), bytes_, byte_size());
    evict(0, byte_size());
  });
  return aligned_copy_.get();
}

void Constant::evict(std::size_t offset, std::size_t bytes) const {
  if (source_ && offset < byte_size()) {
    source_->evict(bytes_ + offset, std::min(bytes, byte_size() - offset));
  }
}

std::vector<std::int64_t> Constant::integers() const { return to_numbers<std::int64_t>(*this); }

std::vector<double> Constant::doubles() const { return to_numbers<double>(*this); }

ConstantPtr Constant::reshaped(std::vector<std::int64_t> shape) const {
  if (checked_count(shape) != count_) {
    invalid("a tensor of shape {} cannot take the shape {}", shape_, shape);
  }
  return std::make_shared<Constant>(dtype_, std::move(shape), bytes_, source_);
}

bool Constant::same_as(const Constant& other) const {
  if (dtype_ != other.dtype_ || shape_ != other.shape_) {
    return false;
  }
  if (bytes_ == other.bytes_) {
    return true;
  }
  if (dtype_ == DType::string) {
    const auto* strings = static_cast<const tenon_string*>(data());
    return std::equal(strings, strings + count_, static_cast<const tenon_string*>(other.data()), same_text);
  }
  return std::memcmp(bytes_, other.bytes_, byte_size()) == 0;
}

}  // namespace tenon
