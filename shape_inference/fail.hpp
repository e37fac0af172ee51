// Throwing the library's one error type, with a formatted message.
#pragma once

#include <fmt/format.h>

#include <string_view>

#include "tenon/dtype.hpp"
#include "tenon/error.hpp"

namespace tenon {

inline std::string_view format_as(DType dtype) { return name_of(dtype); }

/// The model, feed or config is at fault.
template <typename... Args>
[[noreturn]] void invalid(fmt::format_string<Args...> text, Args&&... args) {
  throw Error(Status::invalid, fmt::vformat(text, fmt::make_format_args(args...)));
}

/// The request is valid, but this build cannot serve it.
template <typename... Args>
[[noreturn]] void unsupported(fmt::format_string<Args...> text, Args&&... args) {
  throw Error(Status::unsupported, fmt::vformat(text, fmt::make_format_args(args...)));
}

/// The request is valid, and serving it went wrong.
template <typename... Args>
[[noreturn]] void failed(fmt::format_string<Args...> text, Args&&... args) {
  throw Error(Status::failed, fmt::vformat(text, fmt::make_format_args(args...)));
}

/// The same fault, with the place where it happened in front.
inline Error located(std::string_view place, const Error& fault) {
  return {fault.status(), fmt::format("{}: {}", place, fault.what())};
}

}  // namespace tenon
