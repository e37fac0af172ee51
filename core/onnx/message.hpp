// ONNX's protobuf messages, as upb parses them.
#pragma once

#include <onnx/onnx-data.upb.h>
#include <onnx/onnx-ml.upb.h>

#include <cstddef>
#include <new>
#include <span>
#include <string>
#include <string_view>

#include "shape_inference/constant.hpp"

namespace tenon::onnx {

/// Owns messages. A large tensor in a typed field is used where it lies, and keeps the arena alive.
class Arena final : public ConstantSource {
 public:
  Arena();
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;
  ~Arena() override;

  upb_Arena* get() const { return arena_; }

 private:
  upb_Arena* arena_;
};

/// upb answers null when it is out of memory.
template <typename T>
T* allocated(T* result) {
  if (result == nullptr) {
    throw std::bad_alloc();
  }
  return result;
}

inline std::string_view text(upb_StringView view) { return {view.data, view.size}; }

/// The elements of a repeated field, given its generated getter.
template <typename Element, typename Message>
std::span<const Element> repeated(const Element* (*getter)(const Message*, std::size_t*), const Message* message) {
  std::size_t size = 0;
  const Element* first = getter(message, &size);
  return {first, size};
}

/// Parses a file's bytes, to which the message's strings and payloads then point. `wanted` is what the
/// file should be, as in "an ONNX model".
const upb_Message* parse(std::string_view bytes, const upb_MiniTable& layout, std::string_view wanted,
                         const Arena& arena);

template <typename Message>
const Message* parse_as(std::string_view bytes, const upb_MiniTable& layout, std::string_view wanted,
                        const Arena& arena) {
  return reinterpret_cast<const Message*>(parse(bytes, layout, wanted, arena));
}

/// Throws an Error that says what the file is instead, as far as that can be told.
[[noreturn]] void refuse_file(std::string_view bytes, std::string_view wanted);

/// The wire form of a generated message.
std::string serialize(const void* message, const upb_MiniTable& layout);

}  // namespace tenon::onnx
