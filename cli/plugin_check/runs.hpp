// Running a case, and comparing what comes out.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cli/feeds.hpp"

namespace tenon::cli {

/// A kernel may write to an input, and each run must start from the same.
Feed fresh_copy(const Feed& feed);
/// These run on a fresh copy, in a Context that has forgotten its state.
std::vector<Value> run_case(Context& context, const Program& program, const Feed& feed);
std::vector<Value> run_case(const Program& program, const Feed& feed);

/// As `difference`, and quick for the many results that agree to the bit.
std::optional<std::string> mismatch(const Value& got, const Value& expected, std::optional<double> tolerance = {});
/// `fault` follows "output N" in the error.
void require_same(const std::vector<Value>& got, const std::vector<Value>& expected, std::string_view fault);

/// As in "Add on float32[2], float32[]".
std::string title_of(std::string_view trial, const Feed& feed);

/// Nothing if the request is refused as unsupported, or as invalid where that is allowed.
template <typename Action>
auto unless_refused(bool also_invalid, const Action& action) -> std::optional<decltype(action())> {
  try {
    return action();
  } catch (const Error& fault) {
    if (fault.status() == Status::unsupported || (also_invalid && fault.status() == Status::invalid)) {
      return std::nullopt;
    }
    throw;
  }
}

}  // namespace tenon::cli
