// The choices that Cast and QuantizeLinear have when they make an 8-bit float.
#include "math/rounding.hpp"

#include "elements.hpp"
#include "tenon/kit/small_float.hpp"

namespace tenon::reference::math {
namespace {

kit::PowerOfTwo::Rounding rounding_of(kit::Node node) {
  using enum kit::PowerOfTwo::Rounding;
  const std::string_view mode = node.text("round_mode");
  if (mode == "nearest") {
    return nearest;
  }
  return mode == "down" ? down : up;
}

}  // namespace

void write_rounded(const kit::Call& call, std::int64_t first, std::span<const double> values) {
  const DType dtype = call.output().dtype();
  if (!is_float(dtype) || bits_of(dtype) != 8) {
    write<double>(call.output(), first, values);
    return;
  }
  const bool saturate = call.node().flag("saturate");
  std::uint8_t* encoded = call.output().data<std::uint8_t>() + first;
  for (const double value : values) {
    *encoded++ = dtype == DType::float8_e8m0 ? kit::PowerOfTwo::encode(value, rounding_of(call.node()), saturate)
                                             : kit::SmallFloat::of(dtype).encode(value, saturate);
  }
}

}  // namespace tenon::reference::math
