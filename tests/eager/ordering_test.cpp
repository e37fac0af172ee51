// Queued calls: their order, their failures, their memory, and what fork and exit do to them.
#include <cstdlib>
#include <random>
#include <ranges>

#include "core/execute/handles.hpp"
#include "tests/eager/probes.hpp"
#include "tests/support/child_process.hpp"

namespace tenon::testing {
namespace {

/// Does the same random steps to arrays on three devices, and to plain numbers.
void check_random_program(const Lab& lab, std::uint32_t seed, int steps) {
  constexpr std::size_t count = 24;
  std::mt19937 random(seed);
  const std::array devices{lab.host, lab.foo, lab.other_foo};
  const std::int64_t size = seed % 2 == 0 ? 3 : 6000;
  const Program program = lab.runtime.load_bytes(
      model_bytes("g (float[n] a, float[n] b) => (float[] y) { c = Relu(a) d = Add(c, b) y = Sub(d, a) }"));
  std::vector<Array> arrays;
  std::vector<float> expected;
  arrays.reserve(count);
  for (std::size_t index = 0; index < count; ++index) {
    arrays.push_back(Array::full(DType::float32, {size}, expected.emplace_back(index), devices[index % 3]));
  }
  for (int step = 0; step < steps; ++step) {
    const std::size_t target = random() % count;
    const std::size_t source = random() % count;
    Array& x = arrays[target];
    const Array y = arrays[source].to(x.device());
    float& value = expected[target];
    const float other = expected[source];
    Output sum{x, Write::accumulate};
    switch (random() % 10) {
      case 0: x = x - y, value -= other; break;
      case 1: x += y, value += other; break;
      case 2: assign(x, arrays[source]), value = other; break;
      case 3: x = x.to(devices[random() % 3]); break;
      case 4: x = reshape(reshape(y, {1, size}), {size}), value = other; break;
      case 5: call_into({&sum, 1}, "Neg", {y}), value -= other; break;
      case 6: call("Count", {x}), value += 1; break;
      case 7: x = call(program, {x, y})[0], value = std::max(value, 0.0F) + other - value; break;
      case 8: x = x * 0.5, value *= 0.5F; break;
      default: REQUIRE(first_of(x) == value);
    }
    if (std::abs(value) > 1e6) {
      x = x * 0 + step, value = static_cast<float>(step);
    }
  }
  for (std::size_t index = 0; index < count; ++index) {
    CHECK(difference(arrays[index].read(), Tensor::from({size}, std::vector(size, expected[index])), Tolerance()) ==
          "");
  }
}

TEST_CASE("random programs across the host and both FOO devices equal the serial result") {
  Config config = probed_config();
  config.calls_in_flight = 64;
  const Lab lab(config);
  check_random_program(lab, 0, 4000);
  check_random_program(lab, 1, 400);
  const Bulk bulk(8);
  check_random_program(lab, 2, 1000);
}

TEST_CASE("threads share one runtime and its arrays") {
  const Lab lab;
  const Array total = lab.array("float[2] {0}");
  const Array on_device = total.to(lab.foo);
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (std::uint32_t number = 0; number < 4; ++number) {
    threads.emplace_back([&, number] {
      check_random_program(lab, 10 + 2 * number, 300);
      for (int step = 0; step < 100; ++step) {
        total += scalar_like(total, 1);
        on_device += scalar_like(on_device, 1);
      }
    });
  }
  threads.clear();
  CHECK_ARRAY(total, "float[2] {400}");
  CHECK_ARRAY(on_device, "float[2] {400}");
}

TEST_CASE("readers overlap, a writer waits for them, and freeing waits too") {
  const Lab lab;
  std::optional x = lab.large(1);
  const Array first = call("Held", {*x});
  const Array second = call("Held", {*x});
  probes().gate.await(2);
  const Array written = *x += *x;
  x.reset();
  const Array reused = lab.large(5) * 3;
  CHECK_FALSE(written.is_ready());
  probes().gate.open();
  CHECK((first_of(first) == 1 && first_of(second) == 1 && first_of(written) == 2 && first_of(reused) == 15));
}

TEST_CASE("kernels that finish later hold up nothing but what follows from them") {
  Config config = probed_config();
  config.threads = 1;
  const Lab lab(config);
  std::vector<Array> pending;
  pending.reserve(6);
  for (int number = 0; number < 6; ++number) {
    pending.push_back(call("Later", {lab.large(number)}, {{"fails", number == 5}}) + 1);
  }
  probes().gate.await(6);
  CHECK(first_of(lab.large(2) * 3) == 6);
  CHECK_FALSE(pending[3].is_ready());
  probes().gate.open();
  CHECK(first_of(pending[3]) == 4);
  CHECK_ERROR("operator Later: the answer never came", pending[5].wait());
}

TEST_CASE("a failure is reported by all that follows from it, and by nothing else") {
  const Lab lab;
  for (const Array& x : {lab.array("float[2] {1}"), lab.large(1)}) {
    const Array broken = call("Broken", {x});
    const Array target = x * 1;
    target += broken;
    const Array far = relu(reshape(target, {1, -1}).to(lab.foo)).to(lab.host);
    CHECK(first_of(x + x) == 2);
    for (const Array& marked : {target, far, broken}) {
      CHECK_ERROR("operator Broken: a fuse has blown", marked.read());
    }
    CHECK_ERROR("operator Broken", call("NonZero", {broken}).shape());
    assign(target, x);
    CHECK(first_of(target) == 1);
    CHECK_NOTHROW(wait_for_all(lab.runtime));

    call("Broken", {x});
    CHECK_ERROR("operator Broken", wait_for_all(lab.runtime));
    CHECK_NOTHROW(wait_for_all(lab.runtime));
  }
  CHECK_ERROR("operator Gather", call("Gather", {lab.array("float[2] {1}"), lab.array("int64 {2}")}).wait());
}

TEST_CASE("a small ready call runs on the caller's thread, and a large one on a worker") {
  const Lab lab;
  call("Twice", {lab.array("float[2] {1}")});
  CHECK(probes().thread == std::this_thread::get_id());
  call("Twice", {lab.large(1)}).wait();
  CHECK(probes().thread != std::this_thread::get_id());
}

TEST_CASE("calls in a bulk lie until it is full, until it ends, or until someone waits") {
  const Lab lab;
  probes().gate.open();
  const Array x = lab.large(1);
  {
    const Bulk bulk(3);
    CHECK(first_of(call("Held", {x})) == 1);
    call("Held", {x});
    call("Held", {x});
    probes().gate.await(3);
    call("Held", {x});
  }
  probes().gate.await(4);
  CHECK_ERROR("at least one call", Bulk(0));
}

TEST_CASE("in synchronous mode a call has ended when it returns, and throws its own fault") {
  Config config = probed_config();
  config.synchronous = true;
  const Lab lab(config);
  CHECK(call("Twice", {lab.large(1)}).is_ready());
  CHECK(probes().thread == std::this_thread::get_id());
  CHECK_ERROR("operator Broken: a fuse has blown", call("Broken", {lab.large(1)}));
  CHECK_ERROR("operator Broken: a fuse has blown", call("Broken", {lab.array("float[1] {1}")}));
  CHECK_ERROR("Broken on foo:0", call("Broken", {relu(lab.large(1).to(lab.foo))}));
  CHECK_NOTHROW(wait_for_all(lab.runtime));
}

TEST_CASE("a long chain of calls holds little memory, and trimming gives that back") {
  Config config = probed_config();
  config.limits.memory_bytes = 8 << 20;
  config.calls_in_flight = 16;
  const Lab lab(config);
  const MemoryBudget& budget = RuntimeAccess::platform(lab.runtime).budget;
  for (const Device& device : {lab.host, lab.foo}) {
    Array x = lab.large(0).to(device);
    for (int step = 0; step < 200; ++step) {
      x = x + 1;
    }
    CHECK(first_of(x) == 200);
    const Array tall = Array::full(DType::float32, {100, 1}, 1, device);
    CHECK_ERROR("limits.memory_bytes", (x + tall).wait());
    CHECK(first_of(x + 1) == 201);
  }
  trim_memory(lab.runtime);
  CHECK(budget.held() == 0);
}

TEST_CASE("arrays keep their runtime alive, and a runtime ends with work queued") {
  Array survivor;
  {
    const Lab lab;
    survivor = (lab.large(1) + 1).to(lab.other_foo) * 2;
    call("Broken", {lab.large(1)});
  }
  CHECK(first_of(survivor + survivor) == 8);
  for (int step = 0; step < 50; ++step) {
    survivor = survivor.to(Device(survivor.device().runtime(), step % 2 == 0 ? "cpu" : "foo")) + 1;
  }
  survivor = Array();
}

TEST_CASE("after a fork the child has the finished arrays, and is told of a device that it cannot use") {
  const Lab lab;
  Array x = lab.large(0);
  const Array on_device = x.to(lab.foo) + 1;
  on_device.wait();  // The simulated driver has locks of its own, which a fork must not find taken.
  for (int step = 0; step < 50; ++step) {
    x = x + 1;
  }
  CHECK(status_of_child([&] {
          const auto is_refused = [](const auto& use) { return error_of(use).find("forked") != std::string::npos; };
          // The driver's threads stayed in the parent, so the backend's other device is refused too.
          const bool is_told =
              is_refused([&] { relu(on_device).read(); }) && is_refused([&] { (x.to(lab.other_foo) + 1).read(); });
          return first_of(x * 2) == 100 && is_told ? 0 : 1;
        }) == 0);
  CHECK(first_of(on_device + x.to(lab.foo)) == 51);
}

TEST_CASE("exit waits for queued work before anything static is destroyed") {
  probed_config();
  CHECK(status_of_child([] {
          set_default_runtime(Lab().runtime);
          Array x = Array::full(DType::float32, {1 << 15}, 0);
          for (const int step : std::views::iota(0, 100)) {
            x = x.to(Device(step % 10 == 0 ? "cpu" : "foo:1")) + 1;
          }
          // Handlers run last first, so this one sees what a plugin's newest static would.
          static const Array* const last = new Array(x.to(Device()));
          std::atexit([] { _exit(last->is_ready() && first_of(*last + 1) == 101 ? 0 : 1); });
          std::exit(2);
          return 3;
        }) == 0);
}

}  // namespace
}  // namespace tenon::testing
