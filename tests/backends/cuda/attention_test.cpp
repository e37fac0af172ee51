// The attention kernel against values that were worked out on paper.
#include "tests/backends/cuda/subjects.hpp"
#include "tests/ops/nn/attention_rows.hpp"

namespace tenon::testing {
namespace {

TEST_CASE("in simulation, attention follows its masks") {
  check_attention_masks(simulated().config);
  check_spelled_out_attention(simulated().config);
}

TEST_CASE("on a GPU, attention follows its masks" * doctest::skip()) {
  check_attention_masks(gpu().config);
  check_spelled_out_attention(gpu().config);
}

}  // namespace
}  // namespace tenon::testing
