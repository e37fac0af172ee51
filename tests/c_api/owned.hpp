// The C API's handles and errors, held as a C++ test wants them.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "tenon/app.h"
#include "tests/support/testing.hpp"

namespace tenon::testing {

/// Frees its handle, and passes as one or as a `made` argument.
template <typename Handle, void (*free_handle)(Handle*)>
class Owned {
 public:
  Owned() = default;
  Owned(Owned&& other) noexcept : handle_(std::exchange(other.handle_, nullptr)) {}
  ~Owned() { reset(); }

  operator Handle*() const { return handle_; }
  Handle** slot() { return &handle_; }
  void reset() { free_handle(std::exchange(handle_, nullptr)); }

 private:
  Handle* handle_ = nullptr;
};

using OwnedConfig = Owned<tenon_app_config, tenon_app_config_free>;
using OwnedRuntime = Owned<tenon_app_runtime, tenon_app_runtime_free>;
using OwnedOptions = Owned<tenon_app_load_options, tenon_app_load_options_free>;
using OwnedProgram = Owned<tenon_app_program, tenon_app_program_free>;
using OwnedContext = Owned<tenon_app_context, tenon_app_context_free>;
using OwnedValue = Owned<tenon_app_value, tenon_app_value_free>;
using OwnedCancellation = Owned<tenon_app_cancellation, tenon_app_cancellation_free>;

/// Frees the error, and gives "ok" or its status and message, as in "2: ...".
inline std::string outcome(tenon_app_error* error) {
  const std::unique_ptr<tenon_app_error, void (*)(tenon_app_error*)> owned(error, tenon_app_error_free);
  return owned ? std::to_string(tenon_app_error_status(error)) + ": " + tenon_app_error_message(error) : "ok";
}

#define REQUIRE_OK(...) REQUIRE(outcome(__VA_ARGS__) == "ok")
#define CHECK_REFUSED(words, ...)                                                                     \
  do {                                                                                                \
    const std::string refusal = outcome(__VA_ARGS__);                                                 \
    CHECK_MESSAGE((refusal.starts_with("2: ") && refusal.find(words) != std::string::npos), refusal); \
  } while (false)

inline OwnedRuntime c_runtime(const char* toml = "backends = ['reference']\nthreads = 1") {
  OwnedConfig config;
  OwnedRuntime runtime;
  REQUIRE_OK(tenon_app_config_new(toml, nullptr, config.slot()));
  REQUIRE_OK(tenon_app_runtime_new(config, runtime.slot()));
  return runtime;
}

/// It outlives its runtime's handle.
inline OwnedProgram c_program(const std::string& text, const OwnedRuntime& runtime = c_runtime()) {
  const std::string bytes = model_bytes(text);
  OwnedProgram program;
  REQUIRE_OK(tenon_app_program_load_bytes(runtime, bytes.data(), bytes.size(), nullptr, program.slot()));
  return program;
}

inline OwnedValue c_floats(const std::vector<float>& elements) {
  const std::int64_t size = std::ssize(elements);
  OwnedValue made;
  REQUIRE_OK(tenon_app_tensor_new(TENON_APP_FLOAT32, &size, 1, elements.data(), size * sizeof(float), made.slot()));
  return made;
}

inline std::vector<float> floats_in(const tenon_app_value* tensor) {
  REQUIRE(tenon_app_tensor_dtype(tensor) == TENON_APP_FLOAT32);
  const auto* first = static_cast<const float*>(tenon_app_tensor_data(tensor));
  return {first, first + tenon_app_value_count(tensor)};
}

/// For a model of one input and one output.
inline tenon_app_error* run_one(const tenon_app_program* program, const tenon_app_value* input, OwnedValue& output,
                                const tenon_app_cancellation* cancellation = nullptr) {
  return tenon_app_program_run(program, nullptr, &input, 1, nullptr, output.slot(), 1, cancellation);
}

inline void count_release(void* count) { ++*static_cast<int*>(count); }

}  // namespace tenon::testing
