#include "core/loader/supervisor.hpp"

#include <algorithm>
#include <cctype>
#include <utility>

namespace tenon {
namespace {

constinit thread_local Supervisor* thread_supervisor = nullptr;
constinit thread_local const Backend* full_device = nullptr;

}  // namespace

Supervisor*& Supervisor::of_this_thread() { return thread_supervisor; }

void note_full_device(const Backend& backend) { full_device = &backend; }

void note_kernel_failure(const Backend& backend, std::string_view reason) {
  // Drivers also spell it OUT_OF_MEMORY.
  const auto plain = [](unsigned char letter) { return letter == '_' ? ' ' : std::tolower(letter); };
  if (!backend.is_on_host() && !std::ranges::search(reason, std::string_view("out of memory"), {}, plain).empty()) {
    note_full_device(backend);
  }
}

const Backend* take_full_device() { return std::exchange(full_device, nullptr); }

}  // namespace tenon
