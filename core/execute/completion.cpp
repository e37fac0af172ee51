#include "core/execute/completion.hpp"

#include <condition_variable>
#include <mutex>
#include <optional>

#include "core/engine/engine.hpp"
#include "core/loader/supervisor.hpp"

struct tenon_completion {
  std::mutex mutex;
  std::condition_variable has_ended;
  bool is_deferred = false;
  std::optional<tenon_status> status;
  tenon::ErrorSink reason;
};

namespace tenon {
namespace {

tenon_status defer(const tenon_call* call, tenon_completion** completion, tenon_error* error) {
  const KernelCall* full = KernelCall::of(call);
  if (full == nullptr || full->completion == nullptr) {
    return error->report(error, TENON_FAILED, "the kernel defers its end, but its flags lack TENON_KERNEL_ASYNC");
  }
  if (std::exchange(full->completion->is_deferred, true)) {
    return error->report(error, TENON_FAILED, "the kernel defers its end twice");
  }
  *completion = full->completion;
  return TENON_OK;
}

void complete(tenon_completion* completion, tenon_status status, const char* reason) {
  // The waiter frees the completion, so it is told before the lock is given up.
  const std::scoped_lock lock(completion->mutex);
  completion->status = status != TENON_OK ? completion->reason.report(&completion->reason, status, reason) : status;
  completion->has_ended.notify_one();
}

constexpr tenon_async_api async_table{sizeof(tenon_async_api), defer, complete};

tenon_status run_and_wait(const tenon_kernel& kernel, KernelCall& call, tenon_error* error) {
  tenon_completion completion;
  call.completion = &completion;
  const tenon_status started = kernel.run(&call, error);
  if (completion.is_deferred) {
    // A device's stream stays with this task, so no other could take its place.
    std::optional<Engine::Pause> pause;
    if (call.workspace.async_device() == nullptr) {
      pause.emplace();
    }
    std::unique_lock lock(completion.mutex);
    completion.has_ended.wait(lock, [&] { return completion.status.has_value(); });
  }
  call.completion = nullptr;
  const tenon_status ended = completion.status.value_or(TENON_OK);
  return started != TENON_OK || ended == TENON_OK ? started
                                                  : error->report(error, ended, completion.reason.text().c_str());
}

}  // namespace

const tenon_async_api& async_extension() { return async_table; }

tenon_status run_to_end(KernelCall& call, tenon_error* error) {
  const KernelScope scope(*call.step->node, true);
  const tenon_kernel& kernel = call.step->kernel->created().kernel().table;
  const tenon_status status =
      (kernel.flags & TENON_KERNEL_ASYNC) == 0 ? kernel.run(&call, error) : run_and_wait(kernel, call, error);
  if (status == TENON_FAILED) [[unlikely]] {
    note_kernel_failure(*call.step->backend, error->message(error));
  }
  return status;
}

}  // namespace tenon
