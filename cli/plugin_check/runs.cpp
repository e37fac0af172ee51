#include "cli/plugin_check/runs.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>

#include "cli/comparison.hpp"
#include "cli/elements.hpp"
#include "shape_inference/fail.hpp"

namespace tenon::cli {

Feed fresh_copy(const Feed& feed) {
  Feed copy;
  for (const Value& value : feed) {
    copy.push_back(value.is_tensor() ? Value(value.tensor().clone()) : value);
  }
  return copy;
}

std::vector<Value> run_case(Context& context, const Program& program, const Feed& feed) {
  std::vector<Value> outputs(program.outputs().size());
  context.reset();
  context.run(fresh_copy(feed), outputs);
  return outputs;
}

std::vector<Value> run_case(const Program& program, const Feed& feed) {
  Context context = program.make_context();
  return run_case(context, program, feed);
}

std::optional<std::string> mismatch(const Value& got, const Value& expected, std::optional<double> tolerance) {
  if (got.is_tensor() && expected.is_tensor()) {
    const Tensor& left = got.tensor();
    const Tensor& right = expected.tensor();
    if (left.dtype() == right.dtype() && left.shape() == right.shape() &&
        (left.count() == 0 || std::memcmp(left.data(), right.data(), left.byte_size()) == 0)) {
      return std::nullopt;
    }
  }
  return difference(got, expected, tolerance);
}

void require_same(const std::vector<Value>& got, const std::vector<Value>& expected, std::string_view fault) {
  for (std::size_t output = 0; output < got.size(); ++output) {
    if (const std::optional<std::string> how = mismatch(got[output], expected[output])) {
      invalid("output {} {}: {}", output, fault, *how);
    }
  }
}

std::string title_of(std::string_view trial, const Feed& feed) {
  std::vector<std::string> types;
  std::ranges::transform(feed, std::back_inserter(types), type_of);
  return fmt::format("{} on {}", trial, fmt::join(types, ", "));
}

}  // namespace tenon::cli
