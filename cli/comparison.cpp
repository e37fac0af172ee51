// Compares values element by element.
#include "cli/comparison.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <map>
#include <vector>

#include "cli/elements.hpp"
#include "tenon/map.hpp"

namespace tenon::cli {
namespace {

struct Mismatches {
  std::int64_t count = 0;
  std::int64_t worst = 0;
  double largest_error = 0;

  void add(std::int64_t index, double error) {
    if (count++ == 0 || error > largest_error) {
      worst = index;
      largest_error = error;
    }
  }
};

/// Infinite where just one is NaN, or the two are different infinities.
double error_between(double got, double expected) {
  if (got == expected || (std::isnan(got) && std::isnan(expected))) {
    return 0;
  }
  const double error = std::abs(got - expected);
  return std::isnan(error) ? std::numeric_limits<double>::infinity() : error;
}

double largest_magnitude(const Elements& elements, std::int64_t count) {
  // A masked score is near the type's limit, and must not excuse the others.
  constexpr double largest_telling_magnitude = 1e30;
  double largest = 0;
  for (std::int64_t index = 0; index < count; ++index) {
    const double magnitude = std::abs(elements.as_double(index));
    largest = magnitude < largest_telling_magnitude ? std::max(largest, magnitude) : largest;
  }
  return largest;
}

Mismatches compare_floats(const Elements& got, const Elements& expected, std::int64_t count, std::int64_t parts,
                          double tolerance) {
  const double scale = largest_magnitude(expected, count * parts);
  Mismatches mismatches;
  for (std::int64_t index = 0; index < count; ++index) {
    for (std::int64_t part = index * parts; part < (index + 1) * parts; ++part) {
      const double error = error_between(got.as_double(part), expected.as_double(part));
      if (std::isinf(error) || error > tolerance * (std::abs(expected.as_double(part)) + (scale / 10))) {
        mismatches.add(index, error);
        break;
      }
    }
  }
  return mismatches;
}

std::vector<std::int64_t> coordinates(std::int64_t index, const std::vector<std::int64_t>& shape) {
  std::vector<std::int64_t> position(shape.size());
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    position[axis] = index % shape[axis];
    index /= shape[axis];
  }
  return position;
}

std::optional<std::string> tensor_difference(const Tensor& got, const Tensor& expected,
                                             std::optional<double> tolerance) {
  const DType dtype = expected.dtype();
  const std::int64_t count = expected.count();
  const Elements got_elements(got);
  const Elements expected_elements(expected);
  Mismatches mismatches;
  if (is_float(dtype) || is_complex(dtype)) {
    mismatches = compare_floats(got_elements, expected_elements, count, is_complex(dtype) ? 2 : 1,
                                tolerance.value_or(default_tolerance(dtype)));
  } else {
    for (std::int64_t index = 0; index < count; ++index) {
      if (!got_elements.same_at(index, expected_elements)) {
        mismatches.add(index, 0);
      }
    }
  }
  if (mismatches.count == 0) {
    return std::nullopt;
  }
  return fmt::format("{} of {} elements differ; at {} it is {}, expected {}", mismatches.count, count,
                     coordinates(mismatches.worst, expected.shape()), got_elements.text(mismatches.worst),
                     expected_elements.text(mismatches.worst));
}

/// The order of the keys does not count.
std::optional<std::string> map_difference(const Map& got, const Map& expected, std::optional<double> tolerance) {
  const auto key_at = [](const Tensor& keys, std::int64_t entry) {
    return keys.dtype() == DType::string ? std::string(keys.string(entry)) : Elements(keys).text(entry);
  };
  std::map<std::string, std::int64_t> entries;
  for (std::int64_t entry = 0; entry < got.keys().count(); ++entry) {
    entries[key_at(got.keys(), entry)] = entry;
  }
  const DType dtype = got.values().dtype();
  const Tensor aligned(dtype, got.values().shape());
  auto* next = static_cast<std::byte*>(aligned.data());
  for (std::int64_t entry = 0; entry < expected.keys().count(); ++entry) {
    const auto found = entries.find(key_at(expected.keys(), entry));
    if (found == entries.end()) {
      return fmt::format("the key {} is missing", Elements(expected.keys()).text(entry));
    }
    const auto* value = static_cast<const std::byte*>(got.values().data()) + byte_size(dtype, found->second);
    next = std::copy_n(value, byte_size(dtype, 1), next);
  }
  return tensor_difference(aligned, expected.values(), tolerance);
}

}  // namespace

double default_tolerance(DType dtype) {
  switch (dtype) {
    case DType::float64:
    case DType::complex128: return 1e-6;
    case DType::float32:
    case DType::complex64: return 1e-3;
    case DType::float16: return 1e-2;
    case DType::bfloat16: return 5e-2;
    default: return 0;
  }
}

std::optional<std::string> difference(const Value& got, const Value& expected, std::optional<double> tolerance) {
  if (type_of(got) != type_of(expected)) {
    return fmt::format("it is {}, expected {}", type_of(got), type_of(expected));
  }
  if (expected.is_tensor()) {
    return tensor_difference(got.tensor(), expected.tensor(), tolerance);
  }
  if (expected.is_map()) {
    return map_difference(got.map(), expected.map(), tolerance);
  }
  for (std::size_t index = 0; expected.is_map_sequence() && index < expected.map_sequence().size(); ++index) {
    if (const auto found = difference(got.map_sequence().at(index), expected.map_sequence().at(index), tolerance)) {
      return fmt::format("in map {}, {}", index, *found);
    }
  }
  for (std::size_t index = 0; expected.is_sequence() && index < expected.sequence().size(); ++index) {
    if (const auto found = difference(got.sequence()[index], expected.sequence()[index], tolerance)) {
      return fmt::format("in tensor {}, {}", index, *found);
    }
  }
  return std::nullopt;
}

Movement movement(const Value& lowered, const Value& full) {
  const std::optional<std::string> found = difference(lowered, full, 0);
  if (!found) {
    return {"not at all"};
  }
  if (!full.is_tensor() || !is_float(full.tensor().dtype()) || type_of(lowered) != type_of(full)) {
    return {"so that " + *found};
  }
  const Elements full_elements(full.tensor());
  const std::int64_t count = full.tensor().count();
  const double error = compare_floats(Elements(lowered.tensor()), full_elements, count, 1, 0).largest_error;
  if (std::isinf(error)) {
    return {"so that " + *found, false};
  }
  return {fmt::format("by up to {:.3g}, {:.2g}% of its largest", error,
                      100 * error / largest_magnitude(full_elements, count))};
}

}  // namespace tenon::cli
