#include "simulator.hpp"

#include <pthread.h>
#include <sys/mman.h>

#include <cstring>
#include <map>
#include <memory>
#include <utility>

#include "tenon/kit/guard.hpp"

namespace foo {
namespace {

using tenon::kit::failed;

/// The host is given the start of a range that it may not touch. The actual bytes lie right behind it.
class AddressSpace {
 public:
  void* allocate(std::size_t bytes) {
    constexpr std::size_t granule = std::size_t{64} << 10U;
    constexpr std::size_t capacity = std::size_t{4} << 30U;
    if (bytes > capacity) {
      failed("out of device memory");
    }
    const std::size_t half = (bytes + granule - 1) / granule * granule;
    void* handle = mmap(nullptr, 2 * half, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (handle == MAP_FAILED) {
      failed("out of device memory");
    }
    if (mprotect(static_cast<std::byte*>(handle) + half, half, PROT_READ | PROT_WRITE) != 0) {
      munmap(handle, 2 * half);
      failed("out of device memory");
    }
    const std::scoped_lock lock(mutex_);
    try {
      halves_[handle] = half;
    } catch (...) {
      munmap(handle, 2 * half);
      throw;
    }
    return handle;
  }

  void release(void* handle) {
    const std::scoped_lock lock(mutex_);
    if (const auto known = halves_.extract(handle)) {
      munmap(handle, 2 * known.mapped());
    }
  }

  /// Null unless the bytes are allocated.
  std::byte* resolve(const void* handle, std::size_t bytes) {
    const std::scoped_lock lock(mutex_);
    const auto next = halves_.upper_bound(handle);
    if (next == halves_.begin()) {
      return nullptr;
    }
    const auto [start, half] = *std::prev(next);
    const std::size_t offset = reinterpret_cast<std::uintptr_t>(handle) - reinterpret_cast<std::uintptr_t>(start);
    return offset < half && bytes <= half - offset ? static_cast<std::byte*>(start) + half + offset : nullptr;
  }

 private:
  std::mutex mutex_;
  std::map<void*, std::size_t, std::less<>> halves_;
};

struct StreamList {
  std::mutex mutex;
  std::vector<Stream*> streams;
};

/// Never freed: a tensor with static lifetime may release its buffer at exit.
AddressSpace* address_space = new AddressSpace();
StreamList* stream_list = new StreamList();
/// A forked child starts with none of the parent's device memory, and with no lock that a vanished thread holds.
[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, [] {
  address_space = new AddressSpace();
  stream_list = new StreamList();
});

}  // namespace

tenon_buffer* allocate(std::size_t bytes) { return static_cast<tenon_buffer*>(address_space->allocate(bytes)); }

void release(tenon_buffer* buffer) { address_space->release(buffer); }

void* device_memory(const tenon_buffer* buffer, std::uint64_t offset) {
  std::byte* memory = address_space->resolve(buffer, 1);
  if (memory == nullptr) {
    failed("a program uses a buffer that is not allocated");
  }
  return memory + offset;
}

bool is_allocated(const void* address, std::size_t bytes) { return address_space->resolve(address, bytes) != nullptr; }

void wait_for_streams(std::uint32_t device) {
  const std::scoped_lock listed(stream_list->mutex);
  for (Stream* stream : stream_list->streams) {
    std::unique_lock lock(stream->mutex_);
    const std::uint64_t target = stream->device() == device ? stream->queued_count_ : 0;
    stream->has_ended_.wait(lock, [&] { return stream->ended_count_ >= target; });
  }
}

Stream::Stream(std::uint32_t device, std::chrono::microseconds latency)
    : foo_stream{}, core_{device_memory, device}, latency_(latency) {
  launch = [](foo_stream* handle, foo_program program, const void* arguments, std::uint64_t bytes) {
    try {
      auto& stream = *static_cast<Stream*>(handle);
      std::vector<std::max_align_t> copy(bytes / sizeof(std::max_align_t) + 1);
      std::memcpy(copy.data(), arguments, bytes);
      stream.enqueue([core = stream.core_, program, copy = std::move(copy)] { program(&core, copy.data()); });
      return 0;
    } catch (const std::exception&) {
      return 1;
    }
  };
  const std::scoped_lock listed(stream_list->mutex);
  // Nothing may fail once the thread has started.
  stream_list->streams.reserve(stream_list->streams.size() + 1);
  thread_ = std::thread([this] { work(); });
  stream_list->streams.push_back(this);
}

Stream::~Stream() {
  {
    const std::scoped_lock lock(mutex_);
    is_closing_ = true;
  }
  has_work_.notify_one();
  thread_.join();
  const std::scoped_lock listed(stream_list->mutex);
  std::erase(stream_list->streams, this);
}

void Stream::enqueue(Command command) {
  if (recording_) {
    recording_->push_back(std::move(command));
    return;
  }
  {
    const std::scoped_lock lock(mutex_);
    commands_.push_back(std::move(command));
    ++queued_count_;
  }
  has_work_.notify_one();
}

void Stream::refuse_if_captured() const {
  if (recording_) {
    failed("a stream cannot be waited for while it is captured");
  }
}

std::shared_future<void> Stream::mark() {
  refuse_if_captured();
  const auto reached = std::make_shared<std::promise<void>>();
  std::shared_future<void> future = reached->get_future().share();
  enqueue([reached] { reached->set_value(); });
  return future;
}

void Stream::wait() {
  refuse_if_captured();
  // It allocates nothing, and so cannot fail early: after any wait, the host frees what the commands use.
  std::unique_lock lock(mutex_);
  has_ended_.wait(lock, [&, target = queued_count_] { return ended_count_ >= target; });
  if (fault_) {
    std::rethrow_exception(std::exchange(fault_, nullptr));
  }
}

void Stream::begin_capture() { recording_.emplace(); }

Recording Stream::end_capture() { return std::exchange(recording_, std::nullopt).value_or(Recording()); }

void Stream::work() {
  std::unique_lock lock(mutex_);
  while (true) {
    has_work_.wait(lock, [&] { return is_closing_ || !commands_.empty(); });
    if (commands_.empty()) {
      return;
    }
    const Command command = std::move(commands_.front());
    commands_.pop_front();
    lock.unlock();
    std::this_thread::sleep_for(latency_);
    std::exception_ptr fault;
    try {
      command();
    } catch (...) {
      fault = std::current_exception();
    }
    lock.lock();
    fault_ = fault_ ? fault_ : fault;
    ++ended_count_;
    has_ended_.notify_all();
  }
}

}  // namespace foo
