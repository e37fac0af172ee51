// Quantizes, dequantizes and rounds, with exactly the results of the operators.
#include "int8/values.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "int8/values.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "simd/bfloat16-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {
namespace {

using namespace channel_vectors;  // NOLINT(google-build-using-namespace)
using Shorts = hn::Repartition<std::int16_t, Floats>;

/// Adding this rounds a float to an integer, which then lies in the low bits of the sum.
constexpr float rounder = 0x1.8p23F;

class Quantizer {
 public:
  explicit Quantizer(Quantization quantization)
      : parameters_(quantization),
        reciprocal_(1 / quantization.scale),
        zero_(rounder + static_cast<float>(quantization.zero_point)) {}

  /// What QuantizeLinear stores, though not yet saturated at 255.
  HWY_INLINE hn::Vec<Words> quantize(Vector values) const {
    return hn::Sub(hn::BitCast(Words(), plus_rounder(values)), hn::BitCast(Words(), hn::Set(Floats(), rounder)));
  }

  HWY_INLINE Vector fake_quantize(Vector values) const {
    const Vector saturated = hn::Min(plus_rounder(values), hn::Set(Floats(), rounder + 255));
    return hn::Mul(hn::Sub(saturated, hn::Set(Floats(), zero_)), hn::Set(Floats(), parameters_.scale));
  }

 private:
  HWY_INLINE Vector plus_rounder(Vector values) const {
    const Vector zero = hn::Set(Floats(), zero_);
    const Vector reciprocal = hn::Set(Floats(), reciprocal_);
    Vector rounded = hn::MulAdd(values, reciprocal, zero);
    // The reciprocal is good enough unless a quotient is nearly halfway between two integers, or is not finite.
    const Vector distance = hn::Abs(hn::MulSub(values, reciprocal, hn::Sub(rounded, zero)));
    if (HWY_UNLIKELY(!hn::AllTrue(Floats(), hn::Lt(distance, hn::Set(Floats(), 0.4999F))))) {
      const Vector quotients = hn::Div(values, hn::Set(Floats(), parameters_.scale));
      const Vector of_nan = hn::Set(Floats(), rounder + static_cast<float>(parameters_.shift));
      rounded = hn::IfThenElse(hn::IsNaN(quotients), of_nan, hn::Add(hn::Round(quotients), zero));
    }
    return hn::Max(rounded, hn::Set(Floats(), rounder));
  }

  Quantization parameters_;
  float reciprocal_;
  float zero_;  ///< The rounder plus the zero point.
};

struct FloatReader {
  template <bool Whole>
  HWY_INLINE Vector get(std::int64_t index, std::int64_t count) const {
    return load<Whole>(floats + index, count);
  }

  const float* floats;
};

struct BFloat16Reader {
  template <bool Whole>
  HWY_INLINE Vector get(std::int64_t index, std::int64_t count) const {
    return load_bfloat16<Whole>(halves + 2 * index, count);
  }

  const std::byte* halves;
};

struct ByteReader {
  template <bool Whole>
  HWY_INLINE Vector get(std::int64_t index, std::int64_t count) const {
    const hn::Rebind<std::uint8_t, Floats> tag;
    const auto* const bytes = reinterpret_cast<const std::uint8_t*>(source.data) + index;
    const auto stored = Whole ? hn::LoadU(tag, bytes) : hn::LoadN(tag, bytes, count);
    const auto shifted = hn::Xor(hn::PromoteTo(Words(), stored), hn::Set(Words(), uint8_shift(source.dtype)));
    const auto multiples = hn::Sub(shifted, hn::Set(Words(), source.quantization.zero_point));
    return hn::Mul(hn::ConvertTo(Floats(), multiples), hn::Set(Floats(), source.quantization.scale));
  }

  Source source;
};

template <bool Adds>
struct FloatWriter {
  template <bool Whole>
  HWY_INLINE void put(Vector low, Vector high, std::int64_t index, std::int64_t count) const {
    put_one<Whole>(low, floats + index, count);
    if (Whole || count > lanes) {
      put_one<Whole>(high, floats + index + lanes, count - lanes);
    }
  }

  template <bool Whole>
  static HWY_INLINE void put_one(Vector values, float* target, std::int64_t count) {
    store<Whole>(Adds ? hn::Add(values, load<Whole>(target, count)) : values, target, count);
  }

  float* floats;
};

template <bool Natively>
struct BFloat16Writer {
  template <bool Whole>
  HWY_INLINE void put(Vector low, Vector high, std::int64_t index, std::int64_t count) const {
    if constexpr (Natively && HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3) {
      store_bfloat16<Whole>(round_natively(low, high), halves + 2 * index, count);
    } else {
      store_bfloat16<Whole>(round_to_bfloat16(low, high), halves + 2 * index, count);
    }
  }

  std::byte* halves;
};

struct ByteWriter {
  template <bool Whole>
  HWY_INLINE void put(Vector low, Vector high, std::int64_t index, std::int64_t count) const {
    const hn::Rebind<std::uint8_t, Shorts> tag;
    const auto shorts = hn::OrderedDemote2To(Shorts(), quantizer.quantize(low), quantizer.quantize(high));
    const auto stored = hn::Xor(hn::DemoteTo(tag, shorts), hn::Set(tag, uint8_shift(target.dtype)));
    auto* const bytes = reinterpret_cast<std::uint8_t*>(target.data) + index;
    if constexpr (Whole) {
      hn::StoreU(stored, tag, bytes);
    } else {
      hn::StoreN(stored, tag, bytes, count);
    }
  }

  Target target;
  Quantizer quantizer{target.quantization};
};

/// Takes two vectors at a time. All three arguments are copies, which no store can change.
template <typename Reader, typename Writer>
HWY_NOINLINE void move_block(Transfer block, const Reader reader, const Writer writer) {
  if (block.source_stride == block.columns && block.target_stride == block.columns) {
    block.columns *= block.rows;
    block.rows = 1;
  }
  const std::int64_t rest = block.columns % (2 * lanes);
  for (std::int64_t row = 0; row < block.rows; ++row) {
    std::int64_t from = row * block.source_stride;
    std::int64_t to = row * block.target_stride;
    for (const std::int64_t end = from + block.columns - rest; from < end; from += 2 * lanes, to += 2 * lanes) {
      writer.template put<true>(reader.template get<true>(from, lanes), reader.template get<true>(from + lanes, lanes),
                                to, 2 * lanes);
    }
    if (rest > 0) {
      const Vector high = rest > lanes ? reader.template get<false>(from + lanes, rest - lanes) : hn::Zero(Floats());
      writer.template put<false>(reader.template get<false>(from, rest), high, to, rest);
    }
  }
}

template <typename Writer>
HWY_INLINE void move_to(const Transfer& block, Writer writer) {
  if (block.source.is_quantized()) {
    move_block(block, ByteReader{block.source}, writer);
  } else if (block.source.is_bfloat16()) {
    move_block(block, BFloat16Reader{block.source.data}, writer);
  } else {
    move_block(block, FloatReader{block.source.floats()}, writer);
  }
}

/// Between integers with the same parameters, only the sign bit may change.
void move_integers(const Transfer block) {
  const hn::ScalableTag<std::uint8_t> tag;
  constexpr std::int64_t step = HWY_MAX_LANES_D(decltype(tag));
  const auto flip = hn::Set(tag, uint8_shift(block.source.dtype) ^ uint8_shift(block.target.dtype));
  for (std::int64_t row = 0; row < block.rows; ++row) {
    const auto* const from = reinterpret_cast<const std::uint8_t*>(block.source.data) + row * block.source_stride;
    auto* const to = reinterpret_cast<std::uint8_t*>(block.target.data) + row * block.target_stride;
    std::int64_t column = 0;
    for (; column + step <= block.columns; column += step) {
      hn::StoreU(hn::Xor(hn::LoadU(tag, from + column), flip), tag, to + column);
    }
    if (const std::int64_t rest = block.columns - column; rest > 0) {
      hn::StoreN(hn::Xor(hn::LoadN(tag, from + column, rest), flip), tag, to + column, rest);
    }
  }
}

void target_copy_values(const Transfer& block) {
  if (block.source.is_quantized() && block.target.is_quantized() &&
      block.source.quantization == block.target.quantization) {
    move_integers(block);
  } else if (block.target.is_quantized()) {
    move_to(block, ByteWriter{block.target});
  } else if (block.target.is_bfloat16() && block.source.dtype == DType::float32 && has_bfloat16_instructions()) {
    move_block(block, FloatReader{block.source.floats()}, BFloat16Writer<true>{block.target.data});
  } else if (block.target.is_bfloat16()) {
    move_to(block, BFloat16Writer<false>{block.target.data});
  } else {
    move_to(block, FloatWriter<false>{block.target.floats()});
  }
}

void target_add_values(const Transfer& block) { move_to(block, FloatWriter<true>{block.target.floats()}); }

void target_requantize(float* block, std::int64_t rows, std::int64_t columns, std::int64_t stride,
                       Quantization quantization, const float* bias) {
  const Quantizer quantizer(quantization);
  for (std::int64_t row = 0; row < rows; ++row, block += stride) {
    for_each_span<1>(columns, [&]<int Vectors, bool Whole>(std::int64_t first) HWY_ATTR {
      const std::int64_t count = columns - first;
      const Vector rounded = quantizer.fake_quantize(load<Whole>(block + first, count));
      store<Whole>(bias != nullptr ? hn::Add(rounded, load<Whole>(bias + first, count)) : rounded, block + first,
                   count);
    });
  }
}

/// `alpha` is the scale and `beta` the zero point. The second operand is the table, if there is one.
template <bool LooksUp, std::int32_t Shift>
void quantize_in_place(const Arrays& arrays) {
  const Arrays local = arrays;
  const Quantizer quantizer({local.alpha, static_cast<std::int32_t>(local.beta), Shift});
  for_each_span<1>(local.count, [&]<int Vectors, bool Whole>(std::int64_t first) HWY_ATTR {
    const Vector values = load<Whole>(static_cast<const float*>(local.operands[0]) + first, local.count - first);
    const auto* const table = static_cast<const float*>(local.operands[1]);
    const Vector results =
        LooksUp ? hn::GatherIndex(Floats(), table, hn::Min(quantizer.quantize(values), hn::Set(Words(), 255)))
                : quantizer.fake_quantize(values);
    store<Whole>(results, static_cast<float*>(local.result) + first, local.count - first);
  });
}

Loop quantizing_loop(bool looks_up, std::int32_t shift) {
  if (shift == 0) {
    return looks_up ? quantize_in_place<true, 0> : quantize_in_place<false, 0>;
  }
  return looks_up ? quantize_in_place<true, 128> : quantize_in_place<false, 128>;
}

}  // namespace
}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {

HWY_EXPORT(target_copy_values);
HWY_EXPORT(target_add_values);
HWY_EXPORT(target_requantize);
HWY_EXPORT(quantizing_loop);

Target integers_of(kit::Tensor operand, kit::Tensor zero_point) {
  const std::int32_t stored = zero_point ? std::to_integer<std::int32_t>(*zero_point.data()) : 0;
  const std::int32_t shift = uint8_shift(operand.dtype());
  return {operand.data(), operand.dtype(), {1, stored ^ shift, shift}};
}

void copy_values(const Transfer& transfer) { HWY_DYNAMIC_DISPATCH(target_copy_values)(transfer); }

void copy_values(kit::Host host, Source source, Target target, std::int64_t count) {
  constexpr std::int64_t values_per_thread = 16384;
  host.parallel_ranges(count, values_per_thread, [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
    copy_values({source + begin, 0, target + begin, 0, 1, end - begin});
  });
}

void add_values(const Transfer& transfer) { HWY_DYNAMIC_DISPATCH(target_add_values)(transfer); }

void requantize(float* block, std::int64_t rows, std::int64_t columns, std::int64_t stride, Quantization quantization,
                const float* bias) {
  HWY_DYNAMIC_DISPATCH(target_requantize)(block, rows, columns, stride, quantization, bias);
}

Activation fake_quantize(Quantization quantization) {
  return {HWY_DYNAMIC_DISPATCH(quantizing_loop)(false, quantization.shift), quantization.scale,
          static_cast<float>(quantization.zero_point)};
}

Activation quantize_and_look_up(Quantization quantization, const LookupTable& table) {
  return {HWY_DYNAMIC_DISPATCH(quantizing_loop)(true, quantization.shift), quantization.scale,
          static_cast<float>(quantization.zero_point), std::make_shared<LookupTable>(table)};
}

}  // namespace tenon::cpu
#endif
