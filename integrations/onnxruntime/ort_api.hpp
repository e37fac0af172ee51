// ONNX Runtime's C++ wrappers, over the table of functions that it hands to the entry point.
#pragma once

#define ORT_API_MANUAL_INIT
#include <onnxruntime/core/session/onnxruntime_cxx_api.h>

#include <exception>

#include "tenon/error.hpp"

namespace tenon::ort {

inline constexpr const char* provider_name = "TenonExecutionProvider";

/// Never ORT_EP_FAIL, on which ONNX Runtime's Python class moves the session to the CPU and tries again.
inline OrtErrorCode code_of(Status status) {
  switch (status) {
    case Status::invalid: return ORT_INVALID_ARGUMENT;
    case Status::unsupported: return ORT_NOT_IMPLEMENTED;
    default: return ORT_FAIL;
  }
}

/// Runs the body of a function that ONNX Runtime calls, which no exception may leave.
template <typename Body>
OrtStatus* guarded(const Body& body) noexcept {
  try {
    body();
    return nullptr;
  } catch (const Error& fault) {
    return Ort::GetApi().CreateStatus(code_of(fault.status()), fault.what());
  } catch (const Ort::Exception& fault) {
    return Ort::GetApi().CreateStatus(fault.GetOrtErrorCode(), fault.what());
  } catch (const std::exception& fault) {
    return Ort::GetApi().CreateStatus(ORT_FAIL, fault.what());
  }
}

}  // namespace tenon::ort
