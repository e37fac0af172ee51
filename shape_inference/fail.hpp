// Throwing the library's one error type, with a formatted message.
//
// Messages quote names from models, which may hold any bytes. So all that these functions format is made printable,
// and only `with_detail` adds a line.
#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>

#include "tenon/dtype.hpp"
#include "tenon/error.hpp"

namespace tenon {

inline std::string_view format_as(DType dtype) { return name_of(dtype); }

/// The text on one line, with an escape such as \n or \x1b for control characters and for bytes that are not UTF-8.
std::string printable(std::string_view text);
/// The same for text that may quote an Error, whose details then follow after semicolons.
std::string one_line(std::string_view message);

[[noreturn]] void throw_error(Status status, fmt::string_view text, fmt::format_args args);

/// The model, feed or config is at fault.
template <typename... Args>
[[noreturn]] void invalid(fmt::format_string<Args...> text, Args&&... args) {
  throw_error(Status::invalid, text, fmt::make_format_args(args...));
}

/// The request is valid, but this build cannot serve it.
template <typename... Args>
[[noreturn]] void unsupported(fmt::format_string<Args...> text, Args&&... args) {
  throw_error(Status::unsupported, text, fmt::make_format_args(args...));
}

/// The request is valid, and serving it went wrong.
template <typename... Args>
[[noreturn]] void failed(fmt::format_string<Args...> text, Args&&... args) {
  throw_error(Status::failed, text, fmt::make_format_args(args...));
}

/// The same fault, with the place where it happened in front.
Error located(std::string_view place, const Error& fault);
/// The same fault, with an indented line below it.
Error with_detail(const Error& fault, std::string_view line);

}  // namespace tenon
