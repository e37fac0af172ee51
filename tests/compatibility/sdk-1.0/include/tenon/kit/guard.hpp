// Turns exceptions into statuses at the ABI, and statuses back into exceptions.
#pragma once

#include <exception>
#include <new>
#include <string>
#include <string_view>
#include <type_traits>

#include "tenon/abi/base.h"
#include "tenon/dtype.hpp"
#include "tenon/error.hpp"

namespace tenon::kit {

/// Joins text, numbers and element types into a message.
template <typename... Parts>
std::string message(const Parts&... parts) {
  std::string text;
  const auto append = [&text]<typename Part>(const Part& part) {
    if constexpr (std::is_arithmetic_v<Part>) {
      text += std::to_string(part);
    } else if constexpr (std::is_same_v<Part, DType>) {
      text += name_of(part);
    } else {
      text += std::string_view(part);
    }
  };
  (append(parts), ...);
  return text;
}

/// The model or the feed is at fault. The host adds the node's name.
template <typename... Parts>
[[noreturn]] void invalid(const Parts&... parts) {
  throw Error(Status::invalid, message(parts...));
}

/// The request is valid, but this plugin cannot serve it.
template <typename... Parts>
[[noreturn]] void unsupported(const Parts&... parts) {
  throw Error(Status::unsupported, message(parts...));
}

/// The request is valid, and serving it went wrong.
template <typename... Parts>
[[noreturn]] void failed(const Parts&... parts) {
  throw Error(Status::failed, message(parts...));
}

/// Runs the body of an ABI slot, so that no exception crosses.
template <typename Body>
tenon_status guard(tenon_error* error, const Body& body) noexcept {
  try {
    body();
    return TENON_OK;
  } catch (const Error& fault) {
    return error->report(error, static_cast<tenon_status>(fault.status()), fault.what());
  } catch (const std::bad_alloc&) {
    return error->report(error, TENON_FAILED, "out of memory");
  } catch (const std::exception& fault) {
    return error->report(error, TENON_FAILED, fault.what());
  } catch (...) {
    return error->report(error, TENON_FAILED, "an exception of an unknown type was thrown");
  }
}

/// Throws what a call through the ABI reported.
inline void check(tenon_status status, const tenon_error* error) {
  if (status != TENON_OK) {
    const bool known = status == TENON_UNSUPPORTED || status == TENON_INVALID;
    throw Error(known ? static_cast<Status>(status) : Status::failed, error->message(error));
  }
}

namespace detail {

/// A tenon_error of the plugin's own, for where the host's is not at hand.
struct Reason : tenon_error {
  Reason() : tenon_error{} {
    report = [](tenon_error* error, tenon_status status, const char* why) {
      std::string& kept = static_cast<Reason*>(error)->text;
      try {
        kept = why != nullptr ? why : "";
      } catch (const std::bad_alloc&) {
        kept = "out of memory";
      }
      return status;
    };
    message = [](const tenon_error* error) { return static_cast<const Reason*>(error)->text.c_str(); };
  }

  std::string text;
};

}  // namespace detail
}  // namespace tenon::kit
