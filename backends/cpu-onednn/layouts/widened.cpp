// Converts between 16-bit floats and the widened layout.
#include "layouts/widened.hpp"

#include <cstring>

#include "tenon/kit/half.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "layouts/widened.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Highway's stand-in for the float16 instructions does not keep infinities.
constexpr bool has_float16_instructions = HWY_TARGET <= HWY_AVX2 || (HWY_TARGET & HWY_ALL_NEON) != 0;
constexpr hn::ScalableTag<float> floats_tag;
constexpr auto lanes = static_cast<std::int64_t>(hn::MaxLanes(floats_tag));

/// `Half` is the kit's name for the type, and `Lane` is Highway's.
template <typename Half, typename Lane>
struct Halves {
  static constexpr bool has_vectors = has_float16_instructions || Half::dtype == DType::bfloat16;
  using Tag = hn::Rebind<Lane, decltype(floats_tag)>;
  using Bytes = hn::Repartition<std::uint8_t, Tag>;

  static void widen(const std::byte* halves, float* floats, std::int64_t count) {
    std::int64_t index = 0;
    for (; has_vectors && index + lanes <= count; index += lanes) {
      const auto bytes = hn::LoadU(Bytes(), reinterpret_cast<const std::uint8_t*>(halves) + 2 * index);
      hn::StoreU(hn::PromoteTo(floats_tag, hn::BitCast(Tag(), bytes)), floats_tag, floats + index);
    }
    for (; index < count; ++index) {
      Half half{};
      std::memcpy(&half.bits, halves + 2 * index, sizeof half);
      floats[index] = half;
    }
  }

  static void narrow(const float* floats, std::byte* halves, std::int64_t count) {
    std::int64_t index = 0;
    for (; has_vectors && index + lanes <= count; index += lanes) {
      const auto rounded = hn::DemoteTo(Tag(), hn::LoadU(floats_tag, floats + index));
      hn::StoreU(hn::BitCast(Bytes(), rounded), Bytes(), reinterpret_cast<std::uint8_t*>(halves) + 2 * index);
    }
    for (; index < count; ++index) {
      const Half half(floats[index]);
      std::memcpy(halves + 2 * index, &half.bits, sizeof half);
    }
  }

  static void round(const float* floats, float* rounded, std::int64_t count) {
    std::int64_t index = 0;
    for (; has_vectors && index + lanes <= count; index += lanes) {
      const auto halves = hn::DemoteTo(Tag(), hn::LoadU(floats_tag, floats + index));
      hn::StoreU(hn::PromoteTo(floats_tag, halves), floats_tag, rounded + index);
    }
    for (; index < count; ++index) {
      rounded[index] = Half(floats[index]);
    }
  }
};

using Float16s = Halves<kit::Float16, hwy::float16_t>;
using BFloat16s = Halves<kit::BFloat16, hwy::bfloat16_t>;

void widen_halves(DType dtype, const std::byte* halves, float* floats, std::int64_t count) {
  (dtype == DType::bfloat16 ? BFloat16s::widen : Float16s::widen)(halves, floats, count);
}

void narrow_floats(DType dtype, const float* floats, std::byte* halves, std::int64_t count) {
  (dtype == DType::bfloat16 ? BFloat16s::narrow : Float16s::narrow)(floats, halves, count);
}

void round_floats(DType dtype, const float* floats, float* rounded, std::int64_t count) {
  (dtype == DType::bfloat16 ? BFloat16s::round : Float16s::round)(floats, rounded, count);
}

}  // namespace
}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {
namespace {

HWY_EXPORT(widen_halves);
HWY_EXPORT(narrow_floats);
HWY_EXPORT(round_floats);

constexpr std::int64_t elements_per_thread = 32768;

void convert(const kit::Call& call) {
  const kit::Tensor source(call.raw()->inputs[0]);
  const kit::Tensor target(call.raw()->outputs[0]);
  call.host().parallel_ranges(source.count(), elements_per_thread, [&](std::int64_t begin, std::int64_t end, int) {
    if (source.layout() == &widened) {
      narrow(source.dtype(), source.data<float>() + begin, target.data() + 2 * begin, end - begin);
    } else {
      widen(source.dtype(), source.data() + 2 * begin, target.data<float>() + begin, end - begin);
    }
  });
}

void round_outputs(const kit::Call& call) {
  for (std::size_t index = 0; index < call.output_count(); ++index) {
    if (const kit::Tensor output = call.output(index); output && is_half(output.dtype())) {
      call.host().parallel_ranges(output.count(), elements_per_thread, [&](std::int64_t begin, std::int64_t end, int) {
        round_to(output.dtype(), output.data<float>() + begin, output.data<float>() + begin, end - begin);
      });
    }
  }
}

}  // namespace

const tenon_layout widened{
    .size = sizeof(tenon_layout),
    .name = "widened",
    .byte_size = [](const tenon_layout* /*layout*/, const tenon_tensor* tensor) -> std::uint64_t {
      return byte_size(DType::float32, kit::Tensor(tensor).count());
    },
    .convert = [](const tenon_layout* /*layout*/, const tenon_call* call,
                  tenon_error* error) { return kit::guard(error, [&] { convert({call, error}); }); },
};

kit::Refusal refuse_unless_float(kit::Node node) {
  const DType dtype = node.input(0).dtype();
  return is_float32_or_16(dtype) ? kit::Refusal() : kit::message("takes float32, float16 or bfloat16, not ", dtype);
}

void compute_in_float32(const kit::Preparation& preparation) {
  use_widened_layout(preparation);
  round_float16_outputs(preparation);
}

void round_float16_outputs(const kit::Preparation& preparation) {
  for (std::size_t index = 0; index < preparation.output_count(); ++index) {
    if (const kit::Tensor output = preparation.output(index); output && is_half(output.dtype())) {
      preparation.after_each_run(round_outputs);
    }
  }
}

void use_widened_layout(const kit::Preparation& preparation) {
  for (std::size_t index = 0; index < preparation.input_count(); ++index) {
    if (const kit::Tensor input = preparation.input(index); input && is_half(input.dtype())) {
      preparation.want_layout(index, &widened);
    }
  }
  for (std::size_t index = 0; index < preparation.output_count(); ++index) {
    if (const kit::Tensor output = preparation.output(index); output && is_half(output.dtype())) {
      preparation.make_layout(index, &widened);
    }
  }
}

void widen(DType dtype, const std::byte* halves, float* floats, std::int64_t count) {
  HWY_DYNAMIC_DISPATCH(widen_halves)(dtype, halves, floats, count);
}

void narrow(DType dtype, const float* floats, std::byte* halves, std::int64_t count) {
  HWY_DYNAMIC_DISPATCH(narrow_floats)(dtype, floats, halves, count);
}

void round_to(DType dtype, const float* floats, float* rounded, std::int64_t count) {
  HWY_DYNAMIC_DISPATCH(round_floats)(dtype, floats, rounded, count);
}

std::vector<float> float_constant(kit::Node node, kit::Tensor constant) {
  std::vector<float> values(constant.count());
  if (is_half(constant.dtype())) {
    widen(constant.dtype(), node.constant_unaligned(constant), values.data(), constant.count());
  } else if (!values.empty()) {
    std::memcpy(values.data(), node.constant_unaligned(constant), constant.byte_size());
  }
  return values;
}

}  // namespace tenon::cpu
#endif
