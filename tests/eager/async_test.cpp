// Callbacks and futures for queued results, and the log's callback.
#include <future>
#include <stdexcept>

#include "tests/eager/probes.hpp"

namespace tenon::testing {
namespace {

/// Returns once the callbacks that are due have run.
void flush_callbacks(const Lab& lab) { read_async(lab.array("float {0}")).wait(); }

TEST_CASE("a callback comes once the host or the device has done the work, and may read the array") {
  const Lab lab;
  for (const Device& device : {lab.host, lab.foo}) {
    probes().gate.reset();
    const Array held = call("probe.Held", {lab.large(3).to(device)});
    std::promise<float> promise;
    std::future<float> first = promise.get_future();
    when_ready(held, [&] { promise.set_value(held.is_ready() ? first_of(held) : -1); });
    probes().gate.await(1);
    flush_callbacks(lab);
    CHECK(first.wait_for(std::chrono::seconds(0)) == std::future_status::timeout);
    probes().gate.open();
    CHECK(first.get() == 3);
    flush_callbacks(lab);
  }
}

TEST_CASE("a future has the elements or the fault that the array had when it was asked for") {
  const Lab lab;
  probes().gate.reset();
  const Array held = call("probe.Held", {lab.large(1)});
  std::future<Value> before = read_async(held);
  assign(held, lab.large(2));
  std::future<Value> after = read_async(held);
  probes().gate.open();
  CHECK(before.get().tensor().values<float>()[0] == 1);
  CHECK(after.get().tensor().values<float>()[0] == 2);

  for (const Device& device : {lab.host, lab.foo}) {
    CHECK_ERROR("a fuse has blown", read_async(call("probe.Broken", {lab.large(1).to(device)}) + 1).get());
  }
  const Deferred deferred;
  CHECK(difference(read_async(lab.array("float[2] {1, 2}") + 1).get(), tensor("float[2] {2, 3}")) == "");
  CHECK_ERROR("there is no array", read_async(Array()));
  CHECK_ERROR("needs a callback", when_ready(held, nullptr));
}

TEST_CASE("a callback may be the last to hold its runtime") {
  probes().gate.reset();
  std::future<Value> future;
  {
    const Lab lab;
    future = read_async(call("probe.Held", {lab.large(5)}));
  }
  probes().gate.open();
  CHECK(future.get().tensor().values<float>()[0] == 5);
  flush_callbacks(Lab());
}

TEST_CASE("the log's callback gets the messages of its level, and nothing that it throws gets out") {
  std::vector<std::pair<LogLevel, std::string>> messages;
  Config config = Config::from_text("backends = ['reference']\nplacement.nodes.absent = 'reference'");
  config.log_callback = [&](LogLevel level, std::string_view message) {
    messages.emplace_back(level, message);
    throw std::runtime_error("the disk is full");
  };
  const Runtime runtime(config);
  runtime.load_bytes(model_bytes("g (float x) => (float y) { y = Neg(x) }"));
  const Array array(tensor("float {0}"), Device(runtime));
  when_ready(array, [] { throw std::runtime_error("oops"); });
  read_async(array).wait();
  const decltype(messages) expected{{LogLevel::warning, R"(the placement pattern "absent" matches no node)"},
                                    {LogLevel::error, "a callback threw: oops"}};
  CHECK((messages == expected));
}

}  // namespace
}  // namespace tenon::testing
