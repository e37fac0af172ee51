// Requirements that many neural-network operators put on their operands and attributes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "shape_inference/rule.hpp"

namespace tenon::rules {

/// Requires that the input, unless it is omitted, has exactly this shape.
void require_shape(Rule& rule, std::string_view what, std::size_t input, const Shape& expected);
/// Requires that the input, unless it is omitted, has one element, or else one for each of `channels`.
void require_one_or_per_channel(Rule& rule, std::string_view what, std::size_t input, const Dim& channels = 1);
/// The size of each of `parts` equal parts of `whole`, which must divide.
Dim divide_exactly(Rule& rule, std::string_view what, const Dim& whole, std::string_view parts_name, const Dim& parts);

/// An integer attribute that must be at least 1, and small enough to be a size.
std::int64_t positive_attribute(const Rule& rule, std::string_view name);
/// A list attribute of `count` values, each at least `least`. If it is absent or empty, all are `least`.
Integers list_attribute(const Rule& rule, std::string_view name, std::size_t count, std::int64_t least);
/// An attribute that names a floating-point type.
DType float_type_attribute(const Rule& rule, std::string_view name);

/// The `count` sizes that an input lists, none of them negative. They are unknown if its values are.
Shape listed_sizes(Rule& rule, std::string_view what, std::size_t input, std::size_t count);

/// The sizes after the batch and the channels.
inline Shape spatial_sizes(const Shape& image) { return {image.begin() + 2, image.end()}; }
Shape image_shape(const Dim& batch, const Dim& channels, const Shape& spatial);

}  // namespace tenon::rules
