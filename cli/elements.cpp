// Decodes elements, and sums tensors up in a line.
#include "cli/elements.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <vector>

#include "cli/terminal.hpp"
#include "tenon/kit/half.hpp"
#include "tenon/kit/packed.hpp"
#include "tenon/kit/small_float.hpp"
#include "tenon/map.hpp"

namespace tenon::cli {
namespace {

constexpr std::int64_t most_listed_elements = 10;

std::string list_first(const Elements& elements, std::int64_t count) {
  std::vector<std::string> texts(std::min(count, most_listed_elements));
  for (std::int64_t index = 0; index < std::ssize(texts); ++index) {
    texts[index] = elements.text(index);
  }
  return fmt::format("{}{}", fmt::join(texts, " "), count > most_listed_elements ? " ..." : "");
}

std::string statistics(const Elements& elements, std::int64_t count) {
  std::int64_t lowest = -1;
  std::int64_t highest = -1;
  double low = std::numeric_limits<double>::infinity();
  double high = -low;
  double sum = 0;
  std::int64_t finite = 0;
  for (std::int64_t index = 0; index < count; ++index) {
    const double number = elements.as_double(index);
    if (!std::isfinite(number)) {
      continue;
    }
    ++finite;
    sum += number;
    lowest = number < low ? index : lowest;
    highest = number > high ? index : highest;
    low = std::min(low, number);
    high = std::max(high, number);
  }
  if (finite == 0) {
    return "all NaN or infinite";
  }
  return fmt::format("min {}, max {} at {}, mean {:.6g}{}", elements.text(lowest), elements.text(highest), highest,
                     sum / static_cast<double>(finite),
                     finite < count ? fmt::format(", {} NaN or infinite", count - finite) : "");
}

std::string list_first(const Map& map) {
  const Elements keys(map.keys());
  const Elements values(map.values());
  std::vector<std::string> texts(std::min(map.keys().count(), most_listed_elements));
  for (std::int64_t index = 0; index < std::ssize(texts); ++index) {
    texts[index] = fmt::format("{}: {}", keys.text(index), values.text(index));
  }
  return fmt::format("{{{}{}}}", fmt::join(texts, ", "), map.size() > texts.size() ? ", ..." : "");
}

}  // namespace

Elements::Elements(const Tensor& tensor)
    : tensor_(tensor.to_host()), bytes_(static_cast<const std::byte*>(tensor_.data())) {}

template <typename T>
T Elements::load(std::int64_t index) const {
  return reinterpret_cast<const T*>(bytes_)[index];
}

double Elements::as_double(std::int64_t index) const {
  const DType dtype = tensor_.dtype();
  switch (dtype) {
    case DType::float32:
    case DType::complex64: return load<float>(index);
    case DType::float64:
    case DType::complex128: return load<double>(index);
    case DType::float16: return static_cast<float>(load<kit::Float16>(index));
    case DType::bfloat16: return static_cast<float>(load<kit::BFloat16>(index));
    case DType::int16: return load<std::int16_t>(index);
    case DType::uint16: return load<std::uint16_t>(index);
    case DType::int32: return load<std::int32_t>(index);
    case DType::uint32: return load<std::uint32_t>(index);
    case DType::int64: return static_cast<double>(load<std::int64_t>(index));
    case DType::uint64: return static_cast<double>(load<std::uint64_t>(index));
    case DType::float8_e8m0: return kit::PowerOfTwo::decode(load<std::uint8_t>(index));
    default: break;
  }
  if (is_signed(dtype)) {
    return kit::load_packed_signed(bytes_, index, bits_of(dtype));
  }
  const std::uint8_t code = kit::load_packed(bytes_, index, bits_of(dtype));
  return is_float(dtype) ? kit::SmallFloat::of(dtype).decode(code) : code;
}

std::string Elements::text(std::int64_t index) const {
  constexpr std::size_t longest_string = 40;
  switch (const DType dtype = tensor_.dtype()) {
    case DType::string: {
      const std::string_view string = tensor_.string(index);
      return fmt::format("\"{:.{}}{}\"", string, longest_string, string.size() > longest_string ? "..." : "");
    }
    case DType::boolean: return as_double(index) != 0 ? "true" : "false";
    case DType::int64: return fmt::to_string(load<std::int64_t>(index));
    case DType::uint64: return fmt::to_string(load<std::uint64_t>(index));
    case DType::complex64:
    case DType::complex128: return fmt::format("{:.6g}{:+.6g}j", as_double(2 * index), as_double((2 * index) + 1));
    default: return fmt::format("{:.{}g}", as_double(index), is_float(dtype) ? 6 : 10);
  }
}

bool Elements::same_at(std::int64_t index, const Elements& other) const {
  const DType dtype = tensor_.dtype();
  if (dtype == DType::string) {
    return tensor_.string(index) == other.tensor_.string(index);
  }
  if (const int bits = bits_of(dtype); bits < 8) {
    return kit::load_packed(bytes_, index, bits) == kit::load_packed(other.bytes_, index, bits);
  }
  const std::size_t offset = byte_size(dtype, index);
  return std::memcmp(bytes_ + offset, other.bytes_ + offset, byte_size(dtype, 1)) == 0;
}

std::string type_of(const Value& value) {
  if (value.is_sequence()) {
    return "sequence of " + counted(value.sequence().size(), "tensor");
  }
  if (value.is_map_sequence()) {
    return "sequence of " + counted(value.map_sequence().size(), "map");
  }
  if (value.is_map()) {
    const Map map = value.map();
    return fmt::format("map<{}, {}> of {}", map.keys().dtype(), map.values().dtype(), counted(map.size(), "key"));
  }
  return value.is_tensor() ? value.tensor().type_name() : "nothing";
}

std::string summarise(const Value& value) {
  if (value.is_map()) {
    return list_first(value.map());
  }
  if (const std::size_t count = value.is_map_sequence() ? value.map_sequence().size() : 0; count > 0) {
    return list_first(value.map_sequence().at(0)) + (count > 1 ? " ..." : "");
  }
  if (!value.is_tensor()) {
    return {};
  }
  const Tensor& tensor = value.tensor();
  const bool has_order = tensor.dtype() != DType::string && !is_complex(tensor.dtype());
  const Elements elements(tensor);
  return has_order && tensor.count() > most_listed_elements ? statistics(elements, tensor.count())
                                                            : list_first(elements, tensor.count());
}

}  // namespace tenon::cli
