// Memory planning, segments and the plan cache.
#include <random>
#include <thread>

#include "core/plan/arena_layout.hpp"
#include "core/plan/recent_cache.hpp"
#include "tests/support/child_process.hpp"
#include "tests/support/gate.hpp"
#include "tests/support/plans.hpp"
#include "tests/support/testing.hpp"

namespace tenon::testing {
namespace {

PlanReport plan_of(const char* model, const Config& config, const Tensor& input) {
  const std::vector<Value> inputs{input};
  return describe_plan(load(model, config), inputs);
}

TEST_CASE("blocks that live together never overlap, and the arena stays near the live peak") {
  std::mt19937 random(7);
  for (const std::size_t count : {1, 40, 300, 2500}) {
    std::vector<Lifetime> blocks;
    blocks.reserve(count);
    for (std::size_t step = 0; step < count; ++step) {
      blocks.push_back({random() % 50000, step, step + 1 + random() % 4});
    }
    const ArenaLayout layout = lay_out_arena(blocks, 64);
    bool is_sound = true;
    for (std::size_t first = 0; first < count; ++first) {
      const std::size_t end = layout.offsets[first] + blocks[first].bytes;
      is_sound = is_sound && layout.offsets[first] % 64 == 0 && end <= layout.bytes;
      for (std::size_t second = first + 1; second < count && second <= blocks[first].last; ++second) {
        is_sound = is_sound && (end <= layout.offsets[second] ||
                                layout.offsets[second] + blocks[second].bytes <= layout.offsets[first]);
      }
    }
    CHECK(is_sound);
    CHECK(layout.bytes >= layout.live_peak_bytes);
    CHECK(layout.bytes <= layout.live_peak_bytes * 3 / 2);
  }
}

TEST_CASE("the live peak is that of the busiest step") {
  const std::vector<Lifetime> blocks{{128, 0, 1}, {64, 1, 2}, {100, 2, 3}, {256, 4, 4}};
  const ArenaLayout layout = lay_out_arena(blocks, 64);
  CHECK(layout.live_peak_bytes == 256);
  CHECK(layout.bytes == 256);
}

TEST_CASE("a reshape costs no memory, and a chain takes turns in two blocks") {
  const char* model = R"(g (float[n] x) => (float[] y) <int64[2] rows = {-1, 4}> {
    a = Exp(x) b = Reshape(a, rows) c = Neg(b) d = Flatten<axis = 0>(c) e = Abs(d) y = Sqrt(e)
  })";
  CHECK(plan_of(model, config_for(), Tensor(DType::float32, {256})).arena_bytes == 2 * 1024);
}

TEST_CASE("a kernel that allows it works in place, unless its input is read again") {
  const char* chain =
      "g (float[4, 64] x) => (float[] y) { a = Softmax(x) b = Softmax(a) c = Softmax(b) y = Softmax(c) }";
  const char* fork = "g (float[4, 64] x) => (float[] y) { a = Softmax(x) b = Softmax(a) y = Concat<axis = 0>(a, b) }";
  Config config = config_for({"cpu-onednn"});
  const Tensor input(DType::float32, {4, 64});
  CHECK(plan_of(chain, config, input).arena_bytes == 1024);
  CHECK(plan_of(fork, config, input).arena_bytes == 2048);
  config.disabled_passes = {"reuse-in-place"};
  CHECK(plan_of(chain, config, input).arena_bytes == 2048);
}

TEST_CASE("a size that depends on data splits the plan, and what follows is still planned") {
  const char* model = R"(g (float[n] x) => (float[] y) {
    a = Relu(x) found = NonZero(a) b = Cast<to = 1>(found) c = Neg(b) y = Abs(c)
  })";
  std::vector<std::size_t> segments;
  const PlanReport plan = plan_of(model, config_for(), tensor("float[3] {1, -1, 2}"));
  segments.reserve(plan.steps.size());
  for (const StepReport& step : plan.steps) {
    segments.push_back(step.segment);
  }
  CHECK(segments == std::vector<std::size_t>{0, 0, 1, 1, 1});
  CHECK(plan.steps.back().outputs[0].type == "float32[1, 2]");
}

TEST_CASE("a plan's key holds the values that rules read") {
  const Program program =
      load("g (float[6] x, int64[2] raw) => (float[] y) { shape = Abs(raw) r = Reshape(x, shape) y = Transpose(r) }");
  const Tensor x = tensor("float[6] {1, 2, 3, 4, 5, 6}");
  for (int turn = 0; turn < 2; ++turn) {
    CHECK(difference(run(program, {x, tensor("int64[2] {2, 3}")})[0], tensor("float[3, 2] {1, 4, 2, 5, 3, 6}")) == "");
    CHECK(difference(run(program, {x, tensor("int64[2] {3, 2}")})[0], tensor("float[2, 3] {1, 3, 5, 2, 4, 6}")) == "");
  }
}

TEST_CASE("the cache keeps the plans that were used last") {
  RecentCache<std::int64_t, std::int64_t> cache(2);
  std::vector<std::int64_t> built;
  for (const std::int64_t size : {1, 2, 1, 3, 1, 2}) {
    CHECK(cache.obtain(size, [&] { return built.emplace_back(size); }) == size);
  }
  CHECK(built == std::vector<std::int64_t>{1, 2, 3, 2});
}

TEST_CASE("the child of a fork builds what another thread was building") {
  RecentCache<int, int> cache(2);
  Gate gate;
  const std::jthread builder([&] { cache.obtain(1, [&] { return gate.pass(), 5; }); });
  gate.await(1);
  CHECK(status_of_child([&] { return cache.obtain(1, [] { return 7; }); }) == 7);
  gate.open();
  CHECK(cache.obtain(1, [] { return 7; }) == 5);
}

}  // namespace
}  // namespace tenon::testing
