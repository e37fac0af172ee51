// Which of an app's own streams Tenon keeps order with, when it uses memory that the two share.
#pragma once

#include "core/loader/plugins.hpp"

namespace tenon {

/// Throws unless the backend can share its memory.
void require_interop(const Backend* backend);

/// Until `take_back_stream` is called with the same `lender`, on this thread.
void lend_stream(const void* lender, const Backend& backend, void* stream);
void take_back_stream(const void* lender) noexcept;

/// The native stream that this thread has lent last for the device, or null.
void* lent_stream(const Backend& backend);
/// That, or else the device's default. Null if there is none.
void* app_stream(const Backend& backend);

}  // namespace tenon
