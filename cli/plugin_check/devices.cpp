// Checks a backend's memory and streams through its own tables.
#include <algorithm>
#include <list>

#include "cli/plugin_check/contract.hpp"
#include "cli/plugin_check/guarded_memory.hpp"
#include "core/loader/abi_tables.hpp"
#include "core/memory/storage.hpp"

namespace tenon::cli {
namespace {

/// Long enough to copy that the host gets ahead of the device.
constexpr std::size_t slow_copy_bytes = std::size_t{8} << 20U;
constexpr int slow_copies = 8;

Bytes pattern(std::size_t count, unsigned seed) {
  Bytes bytes(count);
  for (std::size_t index = 0; index < count; ++index) {
    bytes[index] = static_cast<unsigned char>(index * 31 + index / 251 + seed * std::size_t{57});
  }
  return bytes;
}

/// One device with one stream, if the backend has streams.
class Device {
 public:
  Device(const Backend& backend, std::uint32_t number) : backend_(backend) {
    backend_.device = number;
    if (backend.streams.create_stream != nullptr) {
      call(backend.streams.create_stream, number, &stream_);
    }
  }
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  ~Device() {
    if (stream_ != nullptr) {
      ErrorSink ignored;
      backend_.streams.wait_for_stream(backend_.instance, stream_, &ignored);
      backend_.streams.destroy_stream(backend_.instance, stream_);
    }
  }

  template <typename Slot, typename... Arguments>
  void call(Slot slot, Arguments... arguments) const {
    call_plugin([&](tenon_error* error) { return slot(backend_.instance, arguments..., error); });
  }

  tenon_stream* stream() const { return stream_; }
  tenon_buffer* allocate(std::size_t bytes) {
    return buffers_.emplace_back(Storage::on_device(backend_, bytes, nullptr))->buffer;
  }

  /// These two keep the host's bytes for as long as the device may use them.
  void upload(tenon_buffer* target, std::size_t offset, Bytes bytes) {
    const Bytes& kept = host_.emplace_back(std::move(bytes));
    call(backend_.memory.upload, stream_, target, offset, kept.data(), kept.size());
  }
  const Bytes& download(tenon_buffer* source, std::size_t offset, std::size_t count) {
    Bytes& kept = host_.emplace_back(count);
    call(backend_.memory.download, stream_, kept.data(), source, offset, count);
    return kept;
  }
  void copy(tenon_buffer* target, std::size_t target_offset, tenon_buffer* source, std::size_t source_offset,
            std::size_t count) const {
    call(backend_.memory.copy, stream_, target, target_offset, source, source_offset, count);
  }

  void wait() const {
    if (stream_ != nullptr) {
      call(backend_.streams.wait_for_stream, stream_);
    }
  }

  /// Queues much work, at whose end the target turns from pattern 0 to pattern 1.
  void fill_slowly(tenon_buffer* target) {
    tenon_buffer* other = allocate(slow_copy_bytes);
    upload(target, 0, pattern(slow_copy_bytes, 0));
    wait();
    upload(other, 0, pattern(slow_copy_bytes, 1));
    tenon_buffer* spare = allocate(slow_copy_bytes);
    for (int turn = 0; turn < slow_copies; ++turn) {
      copy(spare, 0, other, 0, slow_copy_bytes);
    }
    copy(target, 0, spare, 0, slow_copy_bytes);
  }

 private:
  Backend backend_;
  std::list<Bytes> host_;
  std::vector<std::shared_ptr<Storage>> buffers_;
  tenon_stream* stream_ = nullptr;
};

void require_same(const Bytes& got, const Bytes& wanted, std::string_view fault) {
  if (const auto wrong = std::ranges::mismatch(got, wanted).in1; wrong != got.end()) {
    invalid("{} (first at byte {} of {})", fault, wrong - got.begin(), got.size());
  }
}

void check_copies(Device& device, Device& neighbour, std::size_t count) {
  constexpr std::size_t offset = 256;
  const std::size_t whole = count + 2 * offset;
  Bytes expected = pattern(whole, 0);
  std::ranges::copy(pattern(count, 1), expected.begin() + offset);
  tenon_buffer* first = device.allocate(whole);
  tenon_buffer* second = neighbour.allocate(whole);
  device.upload(first, 0, pattern(whole, 0));
  neighbour.upload(second, 0, pattern(whole, 0));
  device.upload(first, offset, pattern(count, 1));
  const Bytes& all = device.download(first, 0, whole);
  const Bytes& part = device.download(first, offset, count);
  device.wait();
  require_same(all, expected, "an upload at an offset does not come back as it was, or touches its neighbours");
  require_same(part, pattern(count, 1), "a download at an offset is wrong");

  neighbour.copy(second, offset, first, offset, count);
  const Bytes& copied = neighbour.download(second, 0, whole);
  neighbour.wait();
  require_same(copied, expected, "a copy between buffers is wrong, or touches its neighbours");
}

void use_device_once(const Backend& backend) {
  Device device(backend, backend.device);
  check_copies(device, device, 255);
  if (const tenon_streams_api& streams = backend.streams; device.stream() != nullptr) {
    tenon_event* event = nullptr;
    device.call(streams.create_event, backend.device, &event);
    device.call(streams.record_event, event, device.stream());
    device.call(streams.wait_for_event, event);
    streams.destroy_event(backend.instance, event);
  }
}

}  // namespace

Cycle device_cycle(const Backend& backend) {
  return {"buffers, copies, streams and events", "they are made, used and freed", [&] { use_device_once(backend); }, 4};
}

void check_memory(const Backend& backend, const Announce& announce) {
  const std::uint32_t devices = backend.memory.device_count(backend.instance);
  for (std::uint32_t number = 0; number < devices; ++number) {
    Device device(backend, number);
    Device next(backend, (number + 1) % devices);
    for (const std::size_t count : {1, 255, 70001}) {
      announce(fmt::format("{} bytes on device {}", count, number));
      check_copies(device, device, count);
      announce(fmt::format("{} bytes from device {} to the next", count, number));
      check_copies(device, next, count);
    }
    announce(fmt::format("more memory than device {} has", number));
    try {
      device.allocate(std::size_t{1} << 60U);
    } catch (const Error&) {
      check_copies(device, device, 1);
      continue;
    }
    invalid("the allocation succeeds");
  }
  require_no_host_leak(device_cycle(backend), announce);
}

void check_streams(const Backend& backend, const Announce& announce) {
  const tenon_streams_api& streams = backend.streams;
  Device writer(backend, backend.device);
  Device reader(backend, backend.device);
  const Bytes filled = pattern(slow_copy_bytes, 1);
  tenon_buffer* buffer = writer.allocate(slow_copy_bytes);

  announce("work on one stream");
  writer.fill_slowly(buffer);
  const Bytes& in_order = writer.download(buffer, 0, slow_copy_bytes);
  writer.wait();
  require_same(in_order, filled, "the stream does not keep its order, or the wait for it ends early");

  tenon_event* event = nullptr;
  writer.call(streams.create_event, backend.device, &event);
  for (const bool is_queued : {true, false}) {
    announce(is_queued ? "a stream that waits for an event" : "the host, waiting for an event");
    writer.fill_slowly(buffer);
    writer.call(streams.record_event, event, writer.stream());
    if (is_queued) {
      reader.call(streams.queue_wait, reader.stream(), event);
    } else {
      reader.call(streams.wait_for_event, event);
    }
    const Bytes& ordered = reader.download(buffer, 0, slow_copy_bytes);
    reader.wait();
    writer.wait();
    require_same(ordered, filled, "the wait ends before the work that the event stands for");
  }
  streams.destroy_event(backend.instance, event);
}

}  // namespace tenon::cli
