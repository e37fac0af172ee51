// Eager calls on FOO's devices: where they run, and how seldom the host waits.
#include "core/eager/array_state.hpp"
#include "core/eager/cell.hpp"
#include "tests/eager/probes.hpp"

namespace tenon::testing {
namespace {

bool is_in_private_layout(const Array& array) {
  array.wait();
  return ArrayAccess::state(array).cell->storage->layout != nullptr;
}

TEST_CASE("the device comes from the inputs, else the given output, else the request, else the default") {
  Config config = probed_config();
  config.eager_device = "foo:1";
  const Lab lab(config);
  const Array shape = lab.array("int64[1] {2}");
  const Array x(tensor("float[2] {1, 2}"), lab.foo);
  const NamedAttributes two{{"shape", {2}}};
  CHECK((x + x).device().name() == "foo:0");
  CHECK(call("Reshape", {x, shape}).device() == lab.foo);
  Output output{x};
  call_into({&output, 1}, "ConstantOfShape", {shape});
  CHECK_ARRAY(x, "float[2] {0}");
  CHECK(call("ConstantOfShape", {shape}, {}, {.device = lab.foo}).device() == lab.foo);
  CHECK(call("ConstantOfShape", {shape}).device() == lab.host);
  CHECK(Device(lab.runtime) == lab.other_foo);
  CHECK(Device(lab.runtime, "FOO") == lab.foo);
  set_default_runtime(lab.runtime);
  CHECK(call("RandomUniform", {}, two).device() == lab.other_foo);
  set_default_runtime(Runtime(config_for()));
}

TEST_CASE("mixed devices are an error that names the argument") {
  const Lab lab;
  const Array x = lab.array("float[2] {1, 2}");
  CHECK_ERROR("operator Add: input 1 (B) is on foo:0, but input 0 (A) is on cpu", x + x.to(lab.foo));
  CHECK_ERROR("is on foo:1, but input 0 (A) is on foo:0", x.to(lab.foo) + x.to(lab.other_foo));
  Output output{x.to(lab.foo)};
  CHECK_ERROR("output 0", call_into({&output, 1}, "Neg", {x}));
  CHECK_ERROR("the requested device is foo:0", call("Neg", {x}, {}, {.device = lab.foo}));
  CHECK_ERROR("no device \"foo:2\"; its backends give it cpu, foo:0, foo:1", Device(lab.runtime, "foo:2"));
  CHECK_ERROR("strings live in host memory", lab.array("string[1] {\"a\"}").to(lab.foo));
  Config config = probed_config();
  config.eager_device = "tpu";
  CHECK_ERROR("eager.device: the runtime has no device \"tpu\"", Lab{config});
}

TEST_CASE("1,000 chained calls and one read make one host wait") {
  const Lab lab;
  Array x(tensor("float[4] {0}"), lab.foo);
  const Array one(tensor("float[4] {1}"), lab.foo);
  for (int step = 0; step < 1000; ++step) {
    x = step % 2 == 0 ? x + one : reshape(x + 1, {4});
  }
  CHECK_ARRAY(x, "float[4] {1000}");
  CHECK(lab.counters().host_waits == 1);
  CHECK(lab.counters().downloads == 1);
}

TEST_CASE("arithmetic on sizes needs no wait for the device") {
  const Lab lab;
  const Array x = call("Held", {Array(tensor("float[2, 3] {1}"), lab.foo)});
  const Array sizes =
      call("Concat", {call("Shape", {x}, {{"start", 1}}), Array(tensor("int64[1] {-1}"), lab.foo)}, {{"axis", 0}});
  CHECK(call("Reshape", {x, sizes}).shape() == std::vector<std::int64_t>{3, 2});
  probes().gate.open();
}

TEST_CASE("the host waits for a device after so many calls, so that its queue is bounded too") {
  Config config = probed_config();
  config.calls_in_flight = 50;
  const Lab lab(config);
  const Array x(tensor("float[1] {1}"), lab.foo);
  for (int step = 0; step < 499; ++step) {
    relu(x);
  }
  wait_for_all(lab.runtime);
  CHECK(lab.counters().host_waits == 10);
}

TEST_CASE("branches on two devices overlap, and a copy between them is ordered by events alone") {
  const Lab lab;
  const Array x(tensor("float[2] {1, 2}"), lab.foo);
  const Array y = x.to(lab.other_foo);
  const Array left = call("Held", {x});
  const Array right = call("Held", {y + y});
  probes().gate.await(2);
  const Array joined = left + right.to(lab.foo);
  right += right;
  CHECK(lab.counters().host_waits == 0);
  CHECK_FALSE(joined.is_ready());
  probes().gate.open();
  while (!joined.is_ready()) {
    std::this_thread::yield();
  }
  CHECK_ARRAY(joined, "float[2] {3, 6}");
  CHECK_ARRAY(right, "float[2] {4, 8}");
}

TEST_CASE("a private layout stays between a backend's own calls, and is converted for anyone else") {
  const Lab lab;
  const Array image(random_tensor(DType::float32, {1, 3, 4, 4}, 1), lab.host);
  const Array weight(random_tensor(DType::float32, {3, 3, 1, 1}, 2), lab.host);
  const Array expected = relu(call("Conv", {image, weight}));
  const Array convolved = call("Conv", {image.to(lab.foo), weight.to(lab.foo)});
  const Array kept = relu(convolved);
  CHECK(is_in_private_layout(convolved));
  CHECK(is_in_private_layout(kept));
  const auto check_same = [&](const std::function<Array(const Array&)>& step) {
    CHECK(difference(step(kept).read(), step(expected).read()) == "");
  };
  check_same([](const Array& x) { return x; });
  check_same([&](const Array& x) { return call("Conv", {x, weight.to(x.device())}); });
  check_same([](const Array& x) { return -x; });
  check_same([](const Array& x) { return reshape(x, {3, 16}); });
  check_same([](const Array& x) { return call("NonZero", {x}); });
  check_same([&](const Array& x) { return x.to(lab.other_foo) + 1; });
  check_same([](const Array& x) { return x += x; });
  check_same([](const Array& x) { return call("Count", {x}), x; });
}

TEST_CASE("an operator that the device lacks runs on the host, and its result goes back") {
  const Lab lab;
  const Array result = -Array(tensor("float[2] {1, 2}"), lab.other_foo);
  CHECK(result.device() == lab.other_foo);
  CHECK_ARRAY(result + result, "float[2] {-2, -4}");
  Config config = probed_config();
  config.backends = {"foo"};
  const Lab alone(config);
  CHECK_ERROR("no backend supports this Neg", -Array(tensor("float[2] {1, 2}"), alone.foo));
}

TEST_CASE("a fault on a device marks the work since the last wait and what follows from it, on any device") {
  const Lab lab;
  const Array x(tensor("float[2] {1, 2}"), lab.foo);
  x.wait();
  const Array alone = call("Broken", {x});
  CHECK_ARRAY(x, "float[2] {1, 2}");
  CHECK_ERROR("Broken on foo:0: foo failed to finish its work: a fuse has blown", alone.read());
  CHECK_ERROR("Broken on foo:0", (alone + x).wait());

  const Array unrelated(tensor("float[1] {7}"), lab.other_foo);
  unrelated.wait();
  const Array far = relu(relu(call("Broken", {x})).to(lab.other_foo));
  CHECK_ERROR("Broken or Relu on foo:0", far.read());
  CHECK_ARRAY(unrelated + unrelated, "float[1] {14}");
  CHECK_ARRAY(x + x, "float[2] {2, 4}");
  CHECK_NOTHROW(wait_for_all(lab.runtime));

  call("Broken", {x});
  CHECK_ERROR("Broken on foo:0", wait_for_all(lab.runtime));
}

}  // namespace
}  // namespace tenon::testing
