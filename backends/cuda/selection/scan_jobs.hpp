// Running sums, products and counts along an axis. Floats accumulate in float64, so the order of a sum hardly shows.
#pragma once

#include <cstdint>
#include <type_traits>

#include "kernels/axis_rows.hpp"
#include "selection/shared_array.hpp"

namespace tenon::cuda {

struct Scan {
  enum class Kind : std::uint8_t { sum, product, count_of_nonzeros };

  Kind kind;
  AxisRows rows;
  bool is_exclusive = false;
  bool is_reversed = false;
  Source input{};
  Target result{};

  TENON_HOST_DEVICE std::int64_t position(std::int64_t start, std::int64_t step) const {
    return start + (is_reversed ? rows.length.size() - 1 - step : step) * rows.stride.size();
  }

  template <typename T>
  TENON_HOST_DEVICE T identity() const {
    return kind == Kind::product ? 1 : 0;
  }
  TENON_HOST_DEVICE double combine(double x, double y) const { return kind == Kind::product ? x * y : x + y; }
  TENON_HOST_DEVICE std::int64_t combine(std::int64_t x, std::int64_t y) const {
    return kind == Kind::product ? times(x, y) : plus(x, y);
  }

  template <typename T>
  TENON_HOST_DEVICE T term(std::int64_t at) const {
    if constexpr (std::is_floating_point_v<T>) {
      return input.as_float(at);
    } else if (kind != Kind::count_of_nonzeros) {
      return input.as_integer(at);
    } else {
      return (is_floating(input.dtype) ? input.as_float(at) != 0 : input.as_integer(at) != 0) ? 1 : 0;
    }
  }

  TENON_HOST_DEVICE void store(std::int64_t at, double total) const { result.set_float(at, static_cast<float>(total)); }
  TENON_HOST_DEVICE void store(std::int64_t at, std::int64_t total) const { result.set_integer(at, total); }
};

/// A thread for each row: for short rows, or for many that lie side by side.
struct SerialScanJob {
  static constexpr const char* name = "the serial scan kernel";

  std::int64_t count;
  Scan scan;

  TENON_HOST_DEVICE void operator()(std::int64_t row) const {
    return is_floating(scan.result.dtype) ? walk<double>(row) : walk<std::int64_t>(row);
  }

  template <typename T>
  TENON_HOST_DEVICE void walk(std::int64_t row) const {
    const std::int64_t start = scan.rows.start(row);
    T total = scan.identity<T>();
    for (std::int64_t step = 0; step < scan.rows.length.size(); ++step) {
      const std::int64_t position = scan.position(start, step);
      const T next = scan.combine(total, scan.term<T>(position));
      scan.store(position, scan.is_exclusive ? total : next);
      total = next;
    }
  }
};

/// A team for each chunk of a row. Rows of several chunks take a first launch that only totals them.
struct ChunkScanJob {
  static constexpr const char* name = "the scan kernel";
  static constexpr int most_lanes = 256;
  /// Two arrays of 64-bit totals.
  static constexpr int floats_per_lane = 4;

  std::int64_t count;
  Scan scan;
  Divisor chunks;  ///< Of a row.
  std::int64_t chunk_length;
  bool only_totals;
  void* totals;  ///< 64 bits for each chunk.

  template <typename Team>
  TENON_HOST_DEVICE void operator()(std::int64_t item, const Team& team) const {
    return is_floating(scan.result.dtype) ? run<double>(item, team) : run<std::int64_t>(item, team);
  }

  template <typename T, typename Team>
  TENON_HOST_DEVICE void run(std::int64_t item, const Team& team) const {
    const Divisor::Split chunk = chunks.split(item);
    const std::int64_t start = scan.rows.start(chunk.quotient);
    const std::int64_t begin = chunk.remainder * chunk_length;
    const std::int64_t end = smaller(begin + chunk_length, scan.rows.length.size());
    T* const row_totals = static_cast<T*>(totals) + (item - chunk.remainder);
    const auto term = [&](std::int64_t step) { return scan.term<T>(scan.position(start, step)); };

    // Of this chunk's elements, or else of the chunks before it.
    const auto part = [&](int lane) {
      T folded = scan.identity<T>();
      for (std::int64_t index = lane; index < (only_totals ? end - begin : chunk.remainder); index += team.lanes) {
        folded = scan.combine(folded, only_totals ? term(begin + index) : row_totals[index]);
      }
      return folded;
    };
    T carry = team.reduce(part, [&](T x, T y) { return scan.combine(x, y); });
    if (only_totals) {
      return team.each([&](int lane) {
        if (lane == 0) {
          row_totals[chunk.remainder] = carry;
        }
      });
    }

    for (std::int64_t first = begin; first < end; first += team.lanes) {
      const SharedArray<T> prefixes =
          scan_lanes<T>(team, [&](int lane) { return first + lane < end ? term(first + lane) : scan.identity<T>(); });
      const T next_carry = scan.combine(carry, prefixes[team.lanes - 1]);
      team.each([&](int lane) {
        if (const int last = scan.is_exclusive ? lane - 1 : lane; first + lane < end) {
          scan.store(scan.position(start, first + lane), last >= 0 ? scan.combine(carry, prefixes[last]) : carry);
        }
      });
      carry = next_carry;
    }
  }

  /// Hillis and Steele's inclusive scan of one term from each lane.
  template <typename T, typename Team, typename Term>
  TENON_HOST_DEVICE SharedArray<T> scan_lanes(const Team& team, const Term& term) const {
    SharedArray<T> from{team.shared, team.lanes};
    SharedArray<T> to{team.shared + SharedArray<T>::floats_each * team.lanes, team.lanes};
    team.each([&](int lane) { from.set(lane, term(lane)); });
    for (int distance = 1; distance < team.lanes; distance *= 2) {
      team.each([&](int lane) {
        to.set(lane, lane >= distance ? scan.combine(from[lane - distance], from[lane]) : from[lane]);
      });
      const SharedArray<T> written = to;
      to = from;
      from = written;
    }
    return from;
  }
};

}  // namespace tenon::cuda
