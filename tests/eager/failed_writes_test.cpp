// A write that fails is reported once, and leaves the array its last good elements.
#include <chrono>
#include <functional>

#include "tests/eager/probes.hpp"

namespace tenon::testing {
namespace {

using FailingWrite = std::function<void(const Array& target)>;

Array broken_like(const Array& array) { return call("Broken", {array}); }

void write_through(Output output, std::string_view op, Inputs inputs) { call_into({&output, 1}, op, inputs); }

const std::vector<std::pair<std::string, FailingWrite>> failing_writes{
    {"in place", [](const Array& target) { target -= broken_like(target) * 0.1; }},
    {"assigned", [](const Array& target) { assign(target, broken_like(target)); }},
    {"by the failing kernel", [](const Array& target) { write_through({target}, "Broken", {target}); }},
    {"accumulated", [](const Array& target) { write_through({target, Write::accumulate}, "Broken", {target}); }},
    {"mutated", [](const Array& target) { call("Spoil", {target}); }},
    {"twice", [](const Array& target) { (target += broken_like(target)) += target; }},
};

/// `target` holds ones. It takes a good step, a bad one and a good one.
void check_recovery(const Array& target, const FailingWrite& write, bool is_deferred) {
  const auto step = [&](const FailingWrite& work) {
    const Deferred deferred(is_deferred);
    work(target);
  };
  step([](const Array& array) { array += array; });
  CHECK_ERROR("a fuse has blown", (step(write), target.wait()));
  CHECK(first_of(target) == 2);
  step([](const Array& array) { array += array; });
  CHECK(first_of(target) == 4);
  CHECK_NOTHROW(wait_for_all(target.device().runtime()));
}

TEST_CASE("every kind of failed write is reported once, and the array goes on from its last good elements") {
  for (const bool is_synchronous : {false, true}) {
    Config config = probed_config();
    config.synchronous = is_synchronous;
    const Lab lab(config);
    for (const auto& [name, write] : failing_writes) {
      for (const bool is_deferred : {false, !is_synchronous}) {
        INFO(name, ", synchronous: ", is_synchronous, ", deferred: ", is_deferred);
        check_recovery(lab.array("float[2] {1}"), write, is_deferred);
        check_recovery(lab.large(1), write, is_deferred);
        check_recovery(Array::borrow(tensor("float[2] {1}"), lab.runtime), write, is_deferred);
        check_recovery(lab.large(1).to(lab.foo), write, is_deferred);
      }
    }
  }
}

TEST_CASE("a call that a device rejects costs none of the steps before it") {
  const Lab lab;
  const Array weight(tensor("float[2] {0, 0}"), lab.foo);
  const Array half(tensor("float[2] {0.5}"), lab.foo);
  for (int step = 0; step < 5; ++step) {
    weight += half + half;
  }
  weight += broken_like(weight);
  CHECK_ERROR("a fuse has blown", weight.wait());
  CHECK_ARRAY(weight, "float[2] {5, 5}");
}

TEST_CASE("a deferred write that cannot be queued leaves the writes before it") {
  const Lab lab;
  for (const bool starts_deferred : {false, true}) {
    Array weight = lab.array("float[2] {1, 2}");
    {
      const Deferred deferred;
      weight = starts_deferred ? weight * 1 : weight;
      weight += weight;
      weight += weight;
      // Only once the sizes have been computed does the Reshape turn out to be wrong.
      const Array sizes = cast(call("Sqrt", {lab.array("float[1] {9}")}), DType::int64);
      weight += sum(call("Reshape", {weight, sizes}));
      weight += weight;
    }
    CHECK_ERROR("Reshape", weight.wait());
    CHECK_ARRAY(weight, "float[2] {4, 8}");
  }
}

TEST_CASE("a failed write stops what follows from the array until a fault has been thrown") {
  const Lab lab;
  for (const Device& device : {lab.host, lab.foo}) {
    const Array weight(tensor("float[2] {1, 2}"), device);
    const Array loss = broken_like(weight);
    weight -= loss;
    const Array before = weight + weight;
    CHECK_ERROR("a fuse has blown", loss.wait());
    CHECK_ARRAY(weight + weight, "float[2] {2, 4}");
    CHECK_ERROR("a fuse has blown", before.wait());
    CHECK_ARRAY(weight, "float[2] {1, 2}");
  }
}

TEST_CASE("another thread is told of a failed write that nobody has seen") {
  const Lab lab;
  const Array weight = lab.large(1);
  weight -= broken_like(weight);
  std::jthread([&] {
    CHECK_ERROR("a fuse has blown", weight.wait());
    CHECK(first_of(weight) == 1);
  }).join();
  weight += weight;
  CHECK_MESSAGE(first_of(weight) == 2, "the writer goes on once anyone has been told");
}

TEST_CASE("a new thread is not told again of the fault of one that has ended") {
  const Lab lab;
  const Array weight = lab.large(1);
  std::jthread([&] { CHECK_ERROR("a fuse has blown", (weight -= broken_like(weight)).wait()); }).join();
  for (int count = 0; count < 4; ++count) {
    std::jthread([&] { CHECK(first_of(weight) == 1); }).join();
  }
}

TEST_CASE("a write that fails by itself is not excused by the fault of another") {
  const Lab lab;
  const Array first = lab.large(1);
  const Array second = lab.large(1);
  write_through({first}, "Broken", {lab.large(2)});
  write_through({second}, "Broken", {lab.large(3)});
  CHECK_ERROR("a fuse has blown", first.wait());
  CHECK_ERROR("a fuse has blown", second.wait());
  CHECK(first_of(second) == 1);
}

TEST_CASE("a kernel that fails at its last element has changed none") {
  for (const Config& config : {config_for({"reference"}), config_for({"cpu-onednn", "reference"})}) {
    const Device host{Runtime(config)};
    const Array counts(tensor("int32[3] {6, 6, 6}"), host);
    CHECK_THROWS((counts /= Array(tensor("int32[3] {2, 3, 0}"), host)).wait());
    for (const auto& [op, indices] :
         {std::pair("ScatterND", "int64[2, 1] {0, 3}"), {"ScatterElements", "int64[2] {0, 3}"}}) {
      write_through({counts}, op, {counts, Array(tensor(indices), host), Array(tensor("int32[2] {1}"), host)});
      CHECK_ERROR("out of range", counts.wait());
    }
    CHECK_ARRAY(counts, "int32[3] {6, 6, 6}");
  }
}

TEST_CASE("a sparse array keeps its components when a write to it fails") {
  const Lab lab;
  for (const bool is_deferred : {false, true}) {
    const Array matrix = to_storage(lab.array("float[2, 2] {1, 0, 0, 2}"), StorageKind::csr);
    const auto write = [&] {
      const Deferred deferred(is_deferred);
      matrix *= broken_like(lab.array("float {1}"));
    };
    CHECK_ERROR("a fuse has blown", (write(), matrix.wait()));
    CHECK_ARRAY(matrix, "float[2, 2] {1, 0, 0, 2}");
  }
}

TEST_CASE("a cancellation fails later calls at once, and queued writes leave their arrays as they were") {
  const Lab lab;
  const Array weight = lab.large(1);
  const Array small = lab.array("float[2] {1}");
  const Program program = lab.runtime.load_bytes(model_bytes("g (float[2] x) => (float[2] y) { y = Neg(x) }"));
  for (int repeat = 0; repeat < 3; ++repeat) {
    CHECK(first_of(small + small) == 2);  // From now on it takes the fast path.
  }
  {
    const Cancellation cancellation;
    const Array held = call("Held", {weight});
    weight -= held;
    weight -= weight;
    cancellation.cancel();
    for (const bool is_deferred : {false, true}) {
      const Deferred deferred(is_deferred);
      CHECK_ERROR("cancelled", small + small);
      CHECK_ERROR("cancelled", small += small);
      CHECK_ERROR("cancelled", call("Shape", {small}));
      CHECK_ERROR("cancelled", call(program, {small}));
      CHECK_ERROR("cancelled", assign(small, small));
      CHECK_ERROR("cancelled", small.to(lab.foo));
    }
  }
  probes().gate.open();
  CHECK(first_of(weight + weight) == 2);
  CHECK_NOTHROW(wait_for_all(lab.runtime));
  const Cancellation deadline(std::chrono::seconds(0));
  CHECK_ERROR("time limit", small + small);
}

}  // namespace
}  // namespace tenon::testing
