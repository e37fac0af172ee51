// What the C API's handles hold, and how its functions check arguments and return faults.
#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "tenon/app.h"
#include "tenon/program.hpp"

struct tenon_app_config {
  tenon::Config config;
};

struct tenon_app_runtime {
  tenon::Runtime runtime;
};

struct tenon_app_load_options {
  tenon::LoadOptions options;
};

struct tenon_app_info {
  const tenon::ValueInfo* info;
};

struct tenon_app_program {
  explicit tenon_app_program(tenon::Program loaded);

  tenon::Program program;
  /// These point into the program.
  std::vector<tenon_app_info> inputs;
  std::vector<tenon_app_info> outputs;
  std::vector<const std::pair<const std::string, std::string>*> properties;
};

struct tenon_app_context {
  tenon::Program program;
  tenon::Carry carry;
  tenon::Context context;
  std::atomic_flag is_in_use;
};

struct tenon_app_value {
  tenon::Value value;
};

struct tenon_app_cancellation {
  using Clock = std::chrono::steady_clock;

  std::atomic<Clock::time_point> deadline = Clock::time_point::max();
};

namespace tenon::c_api {

/// Stands for an Error that a cancellation has caused.
class Cancelled : public Error {
 public:
  explicit Cancelled(const Error& fault) : Error(fault) {}
};

/// For the exception that is being handled.
tenon_app_error* current_error() noexcept;

/// Runs the body of a function that can fail, so that no exception crosses.
template <typename Body>
tenon_app_error* guarded(const Body& body) noexcept {
  try {
    body();
    return nullptr;
  } catch (...) {
    return current_error();
  }
}

[[noreturn]] void refuse(const std::string& message);

/// `name` is the parameter's.
template <typename T>
T* required(T* pointer, const char* name) {
  if (pointer == nullptr) {
    refuse(std::string("`") + name + "` must not be NULL");
  }
  return pointer;
}

/// An array that is empty may be null.
template <typename T>
std::span<T> array_of(T* first, std::size_t count, const char* name) {
  return {count > 0 ? required(first, name) : first, count};
}

/// Runs the body of a function that makes a handle from what `make` returns.
template <typename Handle, typename Make>
tenon_app_error* making(Handle** made, const Make& make) noexcept {
  return guarded([&] {
    required(made, "made");
    *made = new Handle{make()};  // NOLINT(bugprone-unhandled-exception-at-new): `guarded` catches it.
  });
}

/// Calls the app's `release` as it ends. Until that is set, what `user` stands for is still the app's.
struct UserData {
  UserData() = default;
  UserData(const UserData&) = delete;
  UserData& operator=(const UserData&) = delete;
  ~UserData() {
    if (release != nullptr) {
      release(user);
    }
  }

  void* user = nullptr;
  tenon_app_release release = nullptr;
};

}  // namespace tenon::c_api
