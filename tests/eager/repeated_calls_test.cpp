// What makes a call cheap the next time: packed weights, shortcuts, slices with no plan, and bulks.
#include <numeric>

#include "core/eager/dispatch.hpp"
#include "core/eager/session.hpp"
#include "tests/eager/probes.hpp"

namespace tenon::testing {
namespace {

TEST_CASE("a weight that is not written to is packed for good, and a write is seen at once") {
  const Lab lab;
  const Array x = lab.large(0);
  const Array weight = lab.large(1);
  const auto packings_in = [&](int calls, float expected) {
    probes().packings = 0;
    for (int turn = 0; turn < calls; ++turn) {
      CHECK(first_of(call("probe.First", {x, weight})) == expected);
    }
    return probes().packings.load();
  };
  CHECK(packings_in(4, 1) > 0);
  CHECK(packings_in(10, 1) == 0);
  weight += scalar_like(weight, 1);
  CHECK(packings_in(2, 2) == 0);
  CHECK(packings_in(2, 2) > 0);
  trim_memory(lab.runtime);
  CHECK(packings_in(4, 2) > 0);
  weight.view().values<float>()[0] = 7;
  CHECK(packings_in(5, 7) == 0);
}

TEST_CASE("a shortcut tells apart attributes and index operands") {
  const Lab lab;
  const Array x = lab.array("float[2, 2] {1, 2, 3, 4}");
  const Array axis = lab.array("int64[1] {0}");
  for (int turn = 0; turn < 4; ++turn) {
    CHECK_ARRAY(sum(x, {0}), "float[2] {4, 6}");
    CHECK_ARRAY(sum(x, {1}), "float[2] {3, 7}");
    CHECK_ARRAY(sum(x, {1}, true), "float[2, 1] {3, 7}");
    CHECK_ARRAY(reshape(x, {-1, 1}), "float[4, 1] {1, 2, 3, 4}");
    CHECK_ARRAY(reshape(x, {1, -1}), "float[1, 4] {1, 2, 3, 4}");
    CHECK_ARRAY(call("LeakyRelu", {-x}, {{"alpha", 2.0}}), "float[2, 2] {-2, -4, -6, -8}");
    CHECK_ARRAY(call("LeakyRelu", {-x}, {{"alpha", 3.0}}), "float[2, 2] {-3, -6, -9, -12}");
    CHECK_ERROR("alhpa", call("LeakyRelu", {x}, {{"alhpa", 2.0}}));
    assign(axis, lab.array(turn % 2 == 0 ? "int64[1] {1}" : "int64[1] {0}"));
    CHECK(call("ReduceSum", {x, axis}).shape()[0] == (turn % 2 == 0 ? 2 : 1));
  }
}

Array rows_of(const Lab& lab, const Array& whole, std::int64_t first, std::int64_t end) {
  const auto list = [&](std::int64_t bound) { return Array::from<std::int64_t>({1}, {bound}, lab.host); };
  return call("Slice", {whole, list(first), list(end)});
}

TEST_CASE("a slice at a new offset compiles nothing, and neither side sees the other's writes") {
  const Lab lab;
  constexpr std::int64_t width = 1024;
  Tensor numbers(DType::float32, {16, width});
  std::iota(numbers.values<float>().begin(), numbers.values<float>().end(), 0.0F);
  for (const Device& device : {lab.host, lab.foo}) {
    const Array whole(numbers, device);
    const std::size_t compiled = ArrayAccess::session(device)->dispatches().size();
    for (std::int64_t row = 0; row < 12; ++row) {
      CHECK(first_of(rows_of(lab, whole, row, row + 1 + (row % 4))) == row * width);
    }
    CHECK(ArrayAccess::session(device)->dispatches().size() == compiled);

    const Array written = rows_of(lab, whole, 4, 99);
    const Array kept = rows_of(lab, whole, -12, 8);
    written += scalar_like(written, 1);
    whole += scalar_like(whole, 2);
    CHECK(written.shape() == std::vector<std::int64_t>{12, width});
    CHECK(first_of(written) == (4 * width) + 1);
    CHECK(first_of(kept) == 4 * width);
    CHECK(first_of(rows_of(lab, whole, 4, 8)) == (4 * width) + 2);
  }
}

TEST_CASE("the calls of a bulk run in order on one worker, and each keeps its own fault") {
  const Lab lab;
  const Array x = lab.large(1);
  std::vector<Array> results;
  {
    const Bulk bulk(3);
    results = {call("probe.Held", {x}), call("probe.Broken", {x}), call("probe.Twice", {x})};
  }
  probes().gate.await(1);
  CHECK(!results[2].is_ready());
  probes().gate.open();
  CHECK(first_of(results[2]) == 2);
  CHECK(first_of(results[0]) == 1);
  CHECK_ERROR("a fuse has blown", results[1].wait());
}

TEST_CASE("each device has its own random numbers") {
  const Lab lab;
  const auto draw = [](const Device& device) {
    return first_of(call("RandomUniform", {}, {{"shape", {1}}}, {.device = device}));
  };
  seed(5, lab.runtime);
  const float on_host = draw(lab.host);
  const float on_foo = draw(lab.foo);
  CHECK(on_foo != on_host);
  CHECK(on_foo != draw(lab.other_foo));

  seed(5, lab.runtime);
  CHECK(draw(lab.foo) == on_foo);
  CHECK(draw(lab.host) == on_host);
  seed(5, lab.foo);
  CHECK(draw(lab.foo) == on_host);
  CHECK(draw(lab.host) != on_host);
}

TEST_CASE("a fault names the operator that was called, and not its part") {
  const Lab lab;
  const Array loss = call("SoftmaxCrossEntropyLoss", {lab.array("float[2, 3] {1}"), lab.array("int64[2] {0, 3}")});
  CHECK_ERROR("operator SoftmaxCrossEntropyLoss: label 3 is out of range", loss.wait());
}

}  // namespace
}  // namespace tenon::testing
