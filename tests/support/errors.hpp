// The message of an error that a test expects.
#pragma once

#include <string>

#include "tenon/error.hpp"

namespace tenon::testing {

inline constexpr const char* no_error = "(no error)";

/// What the Error that `action` throws says, or `no_error`.
template <typename Action>
std::string error_of(const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return no_error;
}

}  // namespace tenon::testing

/// Checks that a statement throws an Error whose message has these words in it.
#define CHECK_ERROR(words, ...)                                                         \
  do {                                                                                  \
    const std::string error_message = ::tenon::testing::error_of([&] { __VA_ARGS__; }); \
    CHECK_MESSAGE(error_message.find(words) != std::string::npos, error_message);       \
  } while (false)
