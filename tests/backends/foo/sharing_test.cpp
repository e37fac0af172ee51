// An app shares FOO's memory and lends it a stream. Both sides are slow, so a missing wait shows as a wrong answer.
#include "tenon/device_memory.hpp"
#include "tenon/eager.hpp"
#include "tests/backends/foo/foo.hpp"

namespace tenon::testing {
namespace {

/// It drives the device by itself, as another library would.
struct FooApp {
  /// Queues the write. The values stay alive.
  void write(void* address, const std::string& values) {
    const Tensor& source = written.emplace_back(tensor(values));
    stream.copy({.data = source.data()}, {.buffer = static_cast<tenon_buffer*>(address)}, source.byte_size());
  }

  bool finds(void* address, const std::string& values) {
    const Tensor found = tensor(values).clone();
    stream.copy({.buffer = static_cast<tenon_buffer*>(address)}, {.data = found.data()}, found.byte_size());
    stream.wait();
    return difference(found, tensor(values)).empty();
  }

  void* at(std::size_t offset) const { return reinterpret_cast<std::byte*>(memory->buffer) + offset; }
  Tensor pair_at(std::size_t offset) { return borrow_device_memory(device, DType::float32, {2}, at(offset), memory); }

  Runtime runtime{foo_config({{"latency_us", "1000"}})};
  Device device{runtime, "foo"};
  Runtime slower{foo_config({{"latency_us", "10000"}})};
  const Backend& driver = RuntimeAccess::platform(slower).plugins.backends().front();
  std::shared_ptr<Storage> memory = Storage::on_device(driver, 1024, nullptr);
  std::vector<Tensor> written;
  Stream stream{driver};
};

TEST_CASE("a run reads and writes an app's device memory in the order of its stream, and replays") {
  FooApp app;
  const LentStream lent(app.device, app.stream.native());
  Context context = app.runtime
                        .load_bytes(model_bytes(R"(g (float[2] x) => (float[2] y, float[2] same) {
    a = Add(x, x) y = Mul(a, x) same = Identity(x)
  })"))
                        .make_context();
  for (const auto& [given, expected] : {std::pair("{1, 2}", "{2, 8}"), {"{3, 4}", "{18, 32}"}, {"{5, 0}", "{50, 0}"}}) {
    app.write(app.at(0), std::string("float[2] ") + given);
    Values outputs{{"y", app.pair_at(256)}, {"same", app.pair_at(512)}};
    context.run_into({{"x", app.pair_at(0)}}, outputs);
    CHECK(app.finds(app.at(256), std::string("float[2] ") + expected));
    CHECK(app.finds(app.at(512), std::string("float[2] ") + given));
  }
  CHECK(counters_of(app.runtime).uploads + counters_of(app.runtime).downloads == 0);
  CHECK(counters_of(app.runtime).replays == 2);
  CHECK(app.memory.use_count() == 1);

  Values overlapping{{"y", app.pair_at(0)}};
  CHECK_ERROR("shares memory with an input", context.run_into({{"x", app.pair_at(0)}}, overlapping));
  app.write(app.at(0), "float[2] {7, 8}");
  CHECK(difference(app.pair_at(0).to_host(), tensor("float[2] {7, 8}")) == "");
}

TEST_CASE("eager calls on an app's device memory keep order with its stream on their own thread, and do not wait") {
  FooApp app;
  const LentStream lent(app.device, app.stream.native());
  Array shared = Array::borrow(app.pair_at(0), app.runtime);
  app.write(app.at(0), "float[2] {1, 2}");
  const Array doubled = call("Add", {shared, shared});
  app.write(app.at(0), "float[2] {10, 20}");
  std::array outputs{Output{shared, Write::in_place}};
  call_into(outputs, "Sub", {shared, doubled});
  CHECK(counters_of(app.runtime).host_waits == 0);
  outputs[0].array = shared = {};
  CHECK(app.memory.use_count() == 2);
  CHECK(app.finds(app.at(0), "float[2] {8, 16}"));
  call("Relu", {doubled}).wait();
  CHECK(app.memory.use_count() == 1);
  CHECK(counters_of(app.runtime).uploads + counters_of(app.runtime).downloads == 0);
}

TEST_CASE("with no stream to keep order with, a call on shared device memory ends before it returns") {
  FooApp app;
  const Array shared = Array::borrow(app.pair_at(0), app.runtime);
  assign(shared, Array(tensor("float[2] {3, 4}"), app.device));
  CHECK(app.finds(app.at(0), "float[2] {3, 4}"));
  CHECK(difference(copy_device_memory(app.device, DType::float32, {1}, app.at(4)).read(), tensor("float[1] {4}")) ==
        "");
  const Tensor sum = share_device_memory(call("Add", {shared, shared}));
  CHECK(app.finds(device_address(sum), "float[2] {6, 8}"));
}

TEST_CASE("an array's memory is not reused while an app's stream may still read it") {
  for (const bool is_still_lent : {true, false}) {
    FooApp app;
    std::optional<LentStream> lent(std::in_place, app.device, app.stream.native());
    const Array x(tensor("float[2] {1, 2}"), app.device);
    Tensor sum = share_device_memory(call("Add", {x, x}));
    const void* address = device_address(sum);
    app.stream.copy({.buffer = static_cast<tenon_buffer*>(device_address(sum))}, {.buffer = app.memory->buffer}, 8);
    if (!is_still_lent) {
      lent.reset();
    }
    sum = {};
    CHECK(counters_of(app.runtime).host_waits == (is_still_lent ? 0 : 1));
    CHECK(device_address(share_device_memory(call("Sub", {x, x}))) == address);
    CHECK(app.finds(app.at(0), "float[2] {2, 4}"));
  }
}

TEST_CASE("device memory that cannot be shared is refused with the reason") {
  FooApp app;
  const auto borrow = [&](DType dtype, std::int64_t count, void* address) {
    return borrow_device_memory(app.device, dtype, {count}, address);
  };
  alignas(256) float on_the_host = 0;
  CHECK_ERROR("only at a multiple of 256", borrow(DType::float32, 1, app.at(4)));
  CHECK_ERROR("is null", borrow(DType::float32, 1, nullptr));
  CHECK_ERROR("not all device memory", borrow(DType::float32, 1, &on_the_host));
  CHECK_ERROR("not all device memory", borrow(DType::float32, 1 << 20, app.at(0)));
  CHECK_ERROR("numbers or bools", borrow(DType::string, 1, app.at(0)));
  CHECK_ERROR("another runtime's foo:0", Array::borrow(app.pair_at(0), app.slower));
  CHECK_ERROR("not for the host's", LentStream(Device(app.runtime, "cpu"), nullptr));
  CHECK_ERROR("not for the host's", device_address(tensor("float {1}")));
  CHECK(Array::borrow(borrow(DType::float32, 0, nullptr), app.runtime).type_name() == "float32[0]");
}

}  // namespace
}  // namespace tenon::testing
