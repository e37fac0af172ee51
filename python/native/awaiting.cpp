// Tells an event loop which tensors are ready, through a file descriptor, so that no other thread needs the GIL.
#include <nanobind/stl/list.h>
#include <sys/eventfd.h>

#include <list>

#include "core/os/descriptor.hpp"
#include "core/os/fork_locks.hpp"
#include "python/native/bridge.hpp"
#include "shape_inference/fail.hpp"
#include "tenon/async.hpp"

namespace tenon::python {
namespace {

/// Its descriptor is readable while it holds tokens.
class CompletionQueue {
 public:
  using Tokens = std::list<std::uint64_t>;

  CompletionQueue() {
    if (!state_->event.is_open()) {
      failed("cannot make a descriptor to await tensors with: {}", last_os_error());
    }
  }

  int descriptor() const { return state_->event.get(); }

  void watch(const Array& array, std::uint64_t token) const {
    interruptibly([&] {
      when_ready(array, [state = state_, made = Tokens{token}]() mutable {
        const BriefLock lock(state.get());
        state->ready.splice(state->ready.end(), made);
        eventfd_write(state->event.get(), 1);
      });
    });
  }

  Tokens take() const {
    const BriefLock lock(state_.get());
    eventfd_t count = 0;
    eventfd_read(state_->event.get(), &count);
    return std::exchange(state_->ready, {});
  }

 private:
  /// Callbacks may outlive the queue and its loop.
  struct State {
    Tokens ready;
    Descriptor event{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  };

  std::shared_ptr<State> state_ = std::make_shared<State>();
};

}  // namespace

void bind_awaiting(nb::module_& module) {
  nb::class_<CompletionQueue>(module, "CompletionQueue")
      .def(nb::init<>())
      .def("fileno", &CompletionQueue::descriptor)
      .def("watch", &CompletionQueue::watch)
      .def("take", &CompletionQueue::take);
}

}  // namespace tenon::python
