// One call of scaled dot-product attention, whichever operator or fusion asks for it.
#pragma once

#include <cstdint>
#include <span>

#include "ops/attention/heads.hpp"
#include "tenon/kit/attention_pattern.hpp"
#include "tenon/kit/attention_window.hpp"

namespace tenon::cpu {

/// Keys or values, as float32 or 16-bit floats.
struct KeysOrValues {
  HeadArray all;
  /// If it has memory, the first positions are still here, and attention copies them to `all` as it reads them.
  HeadArray past = {};
};

/// The keys of one sample of the batch.
struct SampleKeys {
  kit::AttentionWindow window;
  std::int64_t filled = 0;  ///< No key from here on is read.
  std::int64_t past = 0;    ///< How many positions `KeysOrValues::past` has for it.

  kit::KeyRange seen_by(std::int64_t query) const { return window.keys_of(query, filled, false); }
};

struct MaskedStep {
  kit::ScoreStep::Kind kind;
  float number = 0;
  HeadArray mask = {};  ///< Float32 or boolean, with contiguous rows.
};

/// What a query gives if its softmax is undefined, since its scores hold NaN or +infinity, or are all -infinity.
enum class UndefinedSoftmax : std::uint8_t {
  zeros_if_unseeing,  ///< Zeros if the window and the first mask hide every key, and otherwise NaN.
  nan,
  zero_weights,
};

/// Consecutive query heads share a head of keys and values.
struct AttentionProblem {
  HeadArray query;  ///< Float32 with contiguous features. It may be the result.
  KeysOrValues key;
  KeysOrValues value;
  HeadArray result;  ///< Float32 or bfloat16, with contiguous features.
  std::span<const SampleKeys> samples;
  float scale = 1;
  float softcap = 0;  ///< If positive, a scaled score becomes softcap * tanh(score / softcap).
  std::span<const MaskedStep> steps = {};
  /// A score for each head that only adds to the softmax's denominator. `sinks[0]` serves all if there is one.
  std::span<const float> sinks = {};
  UndefinedSoftmax undefined = UndefinedSoftmax::zeros_if_unseeing;
  /// The scores after each step, and the results, are rounded to these.
  DType step_type = DType::float32;
  DType result_type = DType::float32;

  std::int64_t key_heads() const { return key.all.shape[head_axis]; }
  std::int64_t group() const { return result.shape[head_axis] / key_heads(); }
};

}  // namespace tenon::cpu
