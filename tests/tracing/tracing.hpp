// What the tests of deferred calls and traces share.
#pragma once

#include <functional>

#include "tenon/arithmetic.hpp"
#include "tenon/eager.hpp"
#include "tenon/trace.hpp"
#include "tests/support/testing.hpp"

namespace tenon::testing {

using Names = std::vector<std::string>;

/// Its plugin has Increment, which adds one to its input and gives the old elements; RunningSum, which is stateful;
/// and Halve, which has only a decomposition.
struct WithEffects {
  explicit WithEffects(std::vector<std::string> backends = {"reference"});

  Array array(std::string_view text) const { return Array(value(text), host); }
  Program model(const std::string& text, std::int64_t opset = newest_opset) const {
    return runtime.load_bytes(model_bytes(text, opset));
  }

  Runtime runtime;
  Device host;
};

inline std::string mismatch(const Value& actual, std::string_view expected) {
  return difference(actual, value(expected));
}
inline std::string mismatch(const Array& actual, std::string_view expected) {
  return mismatch(actual.value(), expected);
}

/// The operators of the steps that `action` runs, in the order of their names.
Names steps_of(const std::function<void()>& action);

}  // namespace tenon::testing
