// Turns exceptions into error handles.
#include <new>
#include <stdexcept>

#include "core/api/c/handles.hpp"

struct tenon_app_error {
  std::int32_t status;
  std::string message;
};

namespace tenon::c_api {
namespace {

static_assert(static_cast<int>(Status::unsupported) == TENON_APP_UNSUPPORTED &&
              static_cast<int>(Status::invalid) == TENON_APP_INVALID &&
              static_cast<int>(Status::failed) == TENON_APP_FAILED);

/// Made ahead, since it is wanted when there is no memory to make it, and never freed.
tenon_app_error* const out_of_memory = new tenon_app_error{TENON_APP_FAILED, "out of memory"};

tenon_app_error* error_with(std::int32_t status, const char* message) noexcept {
  try {
    return new tenon_app_error{status, message};
  } catch (const std::bad_alloc&) {
    return out_of_memory;
  }
}

}  // namespace

tenon_app_error* current_error() noexcept {
  try {
    throw;
  } catch (const Cancelled& fault) {
    return error_with(TENON_APP_CANCELLED, fault.what());
  } catch (const Error& fault) {
    return error_with(static_cast<std::int32_t>(fault.status()), fault.what());
  } catch (const std::bad_alloc&) {
    return out_of_memory;
  } catch (const std::length_error&) {
    return out_of_memory;
  } catch (const std::exception& fault) {
    return error_with(TENON_APP_FAILED, fault.what());
  } catch (...) {
    return error_with(TENON_APP_FAILED, "an exception of an unknown type was thrown");
  }
}

void refuse(const std::string& message) { throw Error(Status::invalid, message); }

}  // namespace tenon::c_api

int32_t tenon_app_error_status(const tenon_app_error* error) { return error != nullptr ? error->status : 0; }

const char* tenon_app_error_message(const tenon_app_error* error) {
  return error != nullptr ? error->message.c_str() : nullptr;
}

void tenon_app_error_free(tenon_app_error* error) {
  if (error != tenon::c_api::out_of_memory) {
    delete error;
  }
}
