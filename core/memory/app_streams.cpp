#include "core/memory/app_streams.hpp"

#include <algorithm>

#include "shape_inference/fail.hpp"

namespace tenon {
namespace {

/// It names the backend, so that it serves every runtime that has started that.
struct StreamLoan {
  const void* lender;
  std::string backend;
  std::uint32_t device;
  void* stream;
};

/// Null while there are none, so that a thread's last destructors can still ask.
constinit thread_local std::vector<StreamLoan>* stream_loans = nullptr;

}  // namespace

void require_interop(const Backend* backend) {
  if (backend == nullptr) {
    invalid("this is for a device's memory and streams, and not for the host's");
  }
  if (backend->interop.import_memory == nullptr) {
    unsupported("{} cannot share its memory or streams with an app: it lacks {}", backend->name,
                TENON_INTEROP_EXTENSION);
  }
}

void lend_stream(const void* lender, const Backend& backend, void* stream) {
  StreamLoan loan{lender, backend.name, backend.device, stream};
  if (stream_loans == nullptr) {
    stream_loans = new std::vector{loan};
  } else {
    stream_loans->push_back(std::move(loan));
  }
}

void take_back_stream(const void* lender) noexcept {
  if (stream_loans == nullptr) {
    return;
  }
  std::erase_if(*stream_loans, [&](const StreamLoan& loan) { return loan.lender == lender; });
  if (stream_loans->empty()) {
    delete std::exchange(stream_loans, nullptr);
  }
}

void* lent_stream(const Backend& backend) {
  void* last = nullptr;
  for (const StreamLoan& loan : stream_loans != nullptr ? std::span(*stream_loans) : std::span<StreamLoan>()) {
    last = loan.device == backend.device && loan.backend == backend.name ? loan.stream : last;
  }
  return last;
}

void* app_stream(const Backend& backend) {
  void* lent = lent_stream(backend);
  return lent != nullptr ? lent : backend.interop.default_stream;
}

}  // namespace tenon
