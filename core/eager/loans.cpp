#include "core/eager/loans.hpp"

#include "core/memory/app_streams.hpp"
#include "tenon/kit/guard.hpp"

namespace tenon {

PendingMemory::~PendingMemory() {
  if (ErrorSink ignored; !is_guarded) {
    kit::guard(&ignored, [&] { event.wait(); });
  }
}

void ReturnedMemory::add(const std::shared_ptr<Storage>& storage, void* stream) noexcept {
  const Backend& backend = *storage->place;
  const auto add_event = [&] {
    std::list<PendingMemory> added;
    added.emplace_back(storage).event.record_on(stream);
    const std::scoped_lock lock(mutex_);
    pending_.splice(pending_.end(), added);
  };
  // Any other stream may have been destroyed by now.
  const bool is_alive =
      stream != nullptr && (stream == backend.interop.default_stream || stream == app_stream(backend));
  if (ErrorSink ignored; !is_alive || kit::guard(&ignored, add_event) != TENON_OK) {
    kit::guard(&ignored, [&] { wait_for_device(backend); });
  }
}

std::list<PendingMemory> ReturnedMemory::take() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(pending_, {});
}

void Loans::settle(Stream& stream) {
  for (; !held_.empty() && held_.front().event.is_reached(); held_.pop_front()) {
    held_.front().is_guarded = true;
  }
  for (PendingMemory& memory : returned_->take()) {
    stream.follow(memory.event);
    hold(memory.storage, stream);
    memory.is_guarded = true;
  }
}

void Loans::hold(const std::shared_ptr<Storage>& storage, Stream& stream) {
  if (storage->is_borrowed() && stream.is_busy()) {
    stream.record(held_.emplace_back(storage).event);
  }
}

void Loans::release_held() noexcept {
  for (; !held_.empty(); held_.pop_front()) {
    held_.front().is_guarded = true;
  }
}

}  // namespace tenon
