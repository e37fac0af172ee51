// Converts between floats and codes, two vectors of floats at a time.
#include "codes/values.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "codes/values.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "channel_vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {
namespace {

using namespace channel_vectors;  // NOLINT(google-build-using-namespace)
using Words = hn::RebindToSigned<Floats>;
using Shorts = hn::Repartition<std::int16_t, Floats>;

HWY_INLINE std::uint8_t sign_flip(Storage storage) { return storage == Storage::signed_bytes ? 0x80 : 0; }

struct FloatReader {
  template <bool Whole>
  HWY_INLINE Vector get(std::int64_t index, std::int64_t count) const {
    return load<Whole>(floats + index, count);
  }

  const float* floats;
};

struct ByteReader {
  template <bool Whole>
  HWY_INLINE Vector get(std::int64_t index, std::int64_t count) const {
    const hn::Rebind<std::uint8_t, Floats> tag;
    const auto stored = Whole ? hn::LoadU(tag, bytes + index) : hn::LoadN(tag, bytes + index, count);
    const auto codes = hn::Xor(hn::PromoteTo(Words(), stored), hn::Set(Words(), flip));
    const Vector steps = hn::ConvertTo(Floats(), hn::Sub(codes, hn::Set(Words(), coding.zero)));
    return hn::Mul(steps, hn::Set(Floats(), coding.step));
  }

  const std::uint8_t* bytes;
  Coding coding;
  std::uint8_t flip;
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

template <typename Code>
struct CodeWriter {
  HWY_INLINE hn::Vec<Words> steps_in(Vector values) const {
    return hn::NearestInt(hn::Div(hn::IfThenZeroElse(hn::IsNaN(values), values), hn::Set(Floats(), scale)));
  }

  template <bool Whole>
  HWY_INLINE void put(Vector low, Vector high, std::int64_t index, std::int64_t count) const {
    const hn::Rebind<Code, Shorts> tag;
    const auto steps = hn::OrderedDemote2To(Shorts(), steps_in(low), steps_in(high));
    const auto unbounded = hn::SaturatedAdd(steps, hn::Set(Shorts(), zero));
    hn::Vec<decltype(tag)> stored;
    if constexpr (sizeof(Code) == 1) {
      stored = hn::Xor(hn::DemoteTo(tag, unbounded), hn::Set(tag, flip));
    } else {
      stored = hn::Clamp(unbounded, hn::Zero(tag), hn::Set(tag, 255));
    }
    if constexpr (Whole) {
      hn::StoreU(stored, tag, codes + index);
    } else {
      hn::StoreN(stored, tag, codes + index, count);
    }
  }

  Code* codes;
  float scale;
  std::int16_t zero;
  std::uint8_t flip;
};

/// All three are copies, which no store can change.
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
  const Source& source = block.source;
  if (source.is_coded()) {
    const auto* bytes = reinterpret_cast<const std::uint8_t*>(source.data);
    move_block(block, ByteReader{bytes, source.coding, sign_flip(source.storage)}, writer);
  } else {
    move_block(block, FloatReader{source.floats()}, writer);
  }
}

template <typename Code>
HWY_INLINE CodeWriter<Code> writer_of(const Target& target) {
  return {reinterpret_cast<Code*>(target.data), target.coding.step, static_cast<std::int16_t>(target.coding.zero),
          sign_flip(target.storage)};
}

void target_copy_values(const Transfer& block) {
  switch (block.target.storage) {
    case Storage::floats: return move_to(block, FloatWriter<false>{block.target.floats()});
    case Storage::shorts: return move_to(block, writer_of<std::int16_t>(block.target));
    default: return move_to(block, writer_of<std::uint8_t>(block.target));
  }
}

void target_add_values(const Transfer& block) { move_to(block, FloatWriter<true>{block.target.floats()}); }

}  // namespace
}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {

HWY_EXPORT(target_copy_values);
HWY_EXPORT(target_add_values);

void copy_values(const Transfer& transfer) { HWY_DYNAMIC_DISPATCH(target_copy_values)(transfer); }

void copy_values(kit::Host host, Source source, Target target, std::int64_t count) {
  constexpr std::int64_t values_per_thread = 16384;
  host.parallel_ranges(count, values_per_thread, [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
    copy_values({source + begin, 0, target + begin, 0, 1, end - begin});
  });
}

void add_values(const Transfer& transfer) { HWY_DYNAMIC_DISPATCH(target_add_values)(transfer); }

}  // namespace tenon::cpu
#endif
