// The jobs in which a team folds one row: softmax, normalisation and reductions. They accumulate in float32 or int64.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

#include "kernels/indexer.hpp"
#include "kernels/launch.hpp"

namespace tenon::cuda {

/// `count` rows of `length` elements.
struct Rows {
  static constexpr int most_lanes = 1024;

  std::int64_t count;
  std::int64_t length;

  /// Folds `term(column)` over a row. Neighbouring lanes take neighbouring columns.
  template <typename Team, typename T, typename Term, typename Combine>
  TENON_HOST_DEVICE T fold(const Team& team, T identity, const Term& term, const Combine& combine) const {
    const auto part = [&](int lane) {
      T folded = identity;
      for (std::int64_t column = lane; column < length; column += team.lanes) {
        folded = combine(folded, term(column));
      }
      return folded;
    };
    return team.reduce(part, combine);
  }

  template <typename Team, typename Term>
  TENON_HOST_DEVICE auto sum(const Team& team, const Term& term) const {
    using T = decltype(term(0));
    return fold(team, T{0}, term, [](T x, T y) { return plus(x, y); });
  }

  template <typename Team, typename Term>
  TENON_HOST_DEVICE float peak(const Team& team, const Term& term) const {
    return fold(team, -INFINITY, term, [](float x, float y) { return larger(x, y); });
  }

  template <typename Team, typename Visit>
  TENON_HOST_DEVICE void for_each_column(const Team& team, const Visit& visit) const {
    team.each([&](int lane) {
      for (std::int64_t column = lane; column < length; column += team.lanes) {
        visit(column);
      }
    });
  }
};

/// With few rows the device is idle anyway, and a lane for each element ends soonest. With many, fewer lanes spend
/// less on meeting.
inline TeamSize team_for(const Rows& rows) {
  const std::int64_t per_lane = rows.count > 512 ? 8 : 1;
  const std::int64_t wanted = std::clamp<std::int64_t>(rows.length / per_lane, 32, Rows::most_lanes);
  return {static_cast<int>(std::bit_ceil(static_cast<std::uint64_t>(wanted)))};
}

struct SoftmaxJob : Rows {
  static constexpr const char* name = "the softmax kernel";

  Indexer start;  ///< Of a row, in the input and in the result.
  std::int64_t stride;
  bool is_logarithmic;
  Source input;
  Target result;

  template <typename Team>
  TENON_HOST_DEVICE void operator()(std::int64_t row, const Team& team) const {
    const std::int64_t first = start(row);
    const auto at = [&](std::int64_t column) { return input.as_float(first + column * stride); };
    const float largest = peak(team, at);
    const float total = sum(team, [&](std::int64_t column) { return std::exp(at(column) - largest); });
    const float logarithm = std::log(total);
    for_each_column(team, [&](std::int64_t column) {
      const float shifted = at(column) - largest;
      result.set_float(first + column * stride, is_logarithmic ? shifted - logarithm : std::exp(shifted) / total);
    });
  }
};

/// LayerNormalization, or without `is_centred` RMSNormalization, on dense rows.
struct NormalizationJob : Rows {
  static constexpr const char* name = "the normalisation kernel";

  float epsilon;
  bool is_centred;
  Indexer scale_row;
  Indexer scale_column;
  Indexer bias_row;
  Indexer bias_column;
  Source input;
  Source scale;
  Source bias;
  Target result;
  Target means;
  Target inverse_deviations;

  template <typename Team>
  TENON_HOST_DEVICE void operator()(std::int64_t row, const Team& team) const {
    const auto at = [&](std::int64_t column) { return input.as_float(row * length + column); };
    const auto size = static_cast<float>(length);
    const float mean = is_centred ? sum(team, at) / size : 0;
    // The squares are taken about the mean, since E[x^2] - E[x]^2 cancels.
    const float squares = sum(team, [&](std::int64_t column) {
      const float deviation = at(column) - mean;
      return deviation * deviation;
    });
    const float inverse = 1 / std::sqrt(squares / size + epsilon);
    const std::int64_t first_scale = scale_row(row);
    const std::int64_t first_bias = bias_row(row);
    for_each_column(team, [&](std::int64_t column) {
      const float factor = scale.as_float(first_scale + scale_column(column));
      const float shift = bias.data != nullptr ? bias.as_float(first_bias + bias_column(column)) : 0;
      result.set_float(row * length + column, (at(column) - mean) * inverse * factor + shift);
      if (column == 0 && means.data != nullptr) {
        means.set_float(row, mean);
      }
      if (column == 0 && inverse_deviations.data != nullptr) {
        inverse_deviations.set_float(row, inverse);
      }
    });
  }
};

/// Each row makes one element of the result.
struct ReductionJob : Rows {
  static constexpr const char* name = "the reduction kernel";

  enum class Kind : std::uint8_t {
    sum,
    mean,
    magnitudes,
    squares,
    product,
    largest,
    smallest,
    where_largest,
    where_smallest,
    // The rest are for floats alone.
    norm,
    log_sum,
    log_sum_exp,
  };

  Kind kind;
  bool takes_last;  ///< Of equal extremes.
  Number extreme_of_none;
  Indexer start;
  Indexer step;
  Source input;
  Target result;

  template <typename Team>
  TENON_HOST_DEVICE void operator()(std::int64_t row, const Team& team) const {
    const std::int64_t first = start(row);
    const auto float_at = [&](std::int64_t column) { return input.as_float(first + step(column)); };
    const auto integer_at = [&](std::int64_t column) { return input.as_integer(first + step(column)); };
    Number reduced{};
    if (kind == Kind::log_sum_exp) {
      const float top = peak(team, float_at);
      const float total = sum(team, [&](std::int64_t column) { return std::exp(float_at(column) - top); });
      reduced = {.floating = std::isfinite(top) ? top + std::log(total) : top};
    } else {
      reduced = is_floating(input.dtype) ? reduce<float>(team, float_at) : reduce<std::int64_t>(team, integer_at);
    }
    team.each([&](int lane) {
      if (lane == 0) {
        result.set(row, reduced);
      }
    });
  }

 private:
  template <typename T>
  struct Candidate {
    T value;
    std::int64_t column;  ///< -1 for none.
  };

  TENON_HOST_DEVICE Number finish(std::int64_t total) const {
    return {.integer = kind == Kind::mean ? total / length : total};
  }
  TENON_HOST_DEVICE Number finish(float total) const {
    if (kind == Kind::norm || kind == Kind::log_sum) {
      return {.floating = kind == Kind::norm ? std::sqrt(total) : std::log(total)};
    }
    return {.floating = kind == Kind::mean ? total / static_cast<float>(length) : total};
  }

  template <typename T, typename Team, typename Read>
  TENON_HOST_DEVICE Number reduce(const Team& team, const Read& at) const {
    if (kind >= Kind::largest && kind <= Kind::where_smallest) {
      const Candidate<T> best = extreme<T>(team, at);
      if (best.column < 0) {
        return extreme_of_none;
      }
      return kind <= Kind::smallest ? finish(best.value) : Number{.integer = best.column};
    }
    const auto term = [&](std::int64_t column) {
      const T x = at(column);
      if (kind == Kind::squares || kind == Kind::norm) {
        return times(x, x);
      }
      return kind == Kind::magnitudes && x < 0 ? times(x, T{-1}) : x;
    };
    const bool multiplies = kind == Kind::product;
    const auto combine = [=](T x, T y) { return multiplies ? times(x, y) : plus(x, y); };
    return finish(fold(team, multiplies ? T{1} : T{0}, term, combine));
  }

  /// A NaN beats every number.
  template <typename T, typename Team, typename Read>
  TENON_HOST_DEVICE Candidate<T> extreme(const Team& team, const Read& at) const {
    const bool wants_largest = kind == Kind::largest || kind == Kind::where_largest;
    const auto beats = [=](T x, T y) { return !is_nan(y) && (is_nan(x) || (wants_largest ? x > y : x < y)); };
    const auto better = [&](Candidate<T> x, Candidate<T> y) {
      if (x.column < 0 || y.column < 0) {
        return x.column < 0 ? y : x;
      }
      const bool wins_tie = (x.column > y.column) == takes_last;
      return beats(x.value, y.value) || (wins_tie && !beats(y.value, x.value)) ? x : y;
    };
    const auto candidate = [&](std::int64_t column) { return Candidate<T>{at(column), column}; };
    return fold(team, Candidate<T>{0, -1}, candidate, better);
  }
};

}  // namespace tenon::cuda
