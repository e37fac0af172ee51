#include "tenon/async.hpp"

#include "core/eager/outputs.hpp"
#include "core/eager/session.hpp"
#include "core/eager/sparse/storage.hpp"
#include "core/engine/callback_thread.hpp"
#include "tenon/kit/guard.hpp"

namespace tenon {
namespace {

/// A callback that is posted once nothing holds it any longer.
struct PendingCallback {
  PendingCallback() = default;
  PendingCallback(const PendingCallback&) = delete;
  PendingCallback& operator=(const PendingCallback&) = delete;
  ~PendingCallback() { thread.post(callback); }

  CallbackThread& thread = CallbackThread::get();
  CallbackThread::Callbacks callback;
};

/// It tells by its end and not by running, since the engine skips a task whose input has failed.
class ReadinessTask final : public Task {
 public:
  ReadinessTask(CellPtr cell, std::shared_ptr<PendingCallback> pending)
      : cell_(std::move(cell)), pending_(std::move(pending)) {
    uses.add(cell_->variable, Access::read);
  }

  void run() override { DeviceLane::await(*cell_); }

 private:
  CellPtr cell_;
  std::shared_ptr<PendingCallback> pending_;
};

}  // namespace

void when_ready(const Array& array, std::function<void()> callback) {
  if (!callback) {
    invalid("when_ready needs a callback");
  }
  const ArrayState& state = materialised(array);
  const auto pending = std::make_shared<PendingCallback>();
  for (const Array& part : state.storage == StorageKind::dense ? std::vector{array} : sparse_parts(state)) {
    if (const CellPtr& cell = materialised(part).cell; !part.is_ready()) {
      state.session->engine().push(std::make_unique<ReadinessTask>(cell, pending),
                                   state.session->lane(cell->place).queue());
    }
  }
  // Last, so that a call which throws never calls back.
  pending->callback.emplace_back([platform = state.session->platform(), run = std::move(callback)] {
    if (ErrorSink thrown; kit::guard(&thrown, run) != TENON_OK) {
      ErrorSink dropped;  // A line for which there is no memory is lost.
      kit::guard(&dropped, [&] { platform->host.write_log(LogLevel::error, "a callback threw: " + thrown.text()); });
    }
  });
}

std::future<Value> read_async(const Array& array) {
  materialised(array);
  const Array frozen = snapshot(array);
  const auto promise = std::make_shared<std::promise<Value>>();
  std::future<Value> future = promise->get_future();
  when_ready(frozen, [frozen, promise] {
    try {
      promise->set_value(frozen.value());
    } catch (...) {
      promise->set_exception(std::current_exception());
    }
  });
  return future;
}

}  // namespace tenon
