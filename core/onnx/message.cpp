// Parses and serializes messages, and explains a file that does not parse.
#include "core/onnx/message.hpp"

#include <cstdint>
#include <limits>

#include "core/graph/limit_checks.hpp"
#include "core/onnx/file_kinds.hpp"
#include "shape_inference/fail.hpp"

namespace tenon::onnx {
namespace {

constexpr std::size_t largest_message = std::numeric_limits<std::int32_t>::max();
/// A subgraph lies three messages below its graph, and a type takes a few more.
constexpr std::uint16_t deepest_message = (3 * deepest_nesting) + 16;

}  // namespace

Arena::Arena() : arena_(allocated(upb_Arena_New())) {}

Arena::~Arena() { upb_Arena_Free(arena_); }

const upb_Message* parse(std::string_view bytes, const upb_MiniTable& layout, std::string_view wanted,
                         const Arena& arena) {
  upb_Message* message = allocated(upb_Message_New(&layout, arena.get()));
  const auto options = static_cast<int>(upb_DecodeOptions_MaxDepth(deepest_message) | kUpb_DecodeOption_AliasString);
  switch (upb_Decode(bytes.data(), bytes.size(), message, &layout, nullptr, options, arena.get())) {
    case kUpb_DecodeStatus_Ok: return message;
    case kUpb_DecodeStatus_OutOfMemory: throw std::bad_alloc();
    case kUpb_DecodeStatus_MaxDepthExceeded:
      unsupported("the file is nested more than {} deep, which is the most that limits.nesting can allow",
                  deepest_nesting);
    default: refuse_file(bytes, wanted);
  }
}

void refuse_file(std::string_view bytes, std::string_view wanted) {
  if (const auto kind = recognise_file(bytes)) {
    invalid("the file is not {}: it is {}", wanted, *kind);
  }
  if (const auto size = size_before_truncation(bytes)) {
    invalid("the file is truncated: it has {} bytes of at least {}; download or copy it again", bytes.size(), *size);
  }
  if (bytes.size() > largest_message) {
    invalid("the file has {} bytes, and protobuf holds at most 2 GiB; save the weights as external data", bytes.size());
  }
  invalid("the file is not {}, or it is damaged", wanted);
}

std::string serialize(const void* message, const upb_MiniTable& layout) {
  const Arena arena;
  char* bytes = nullptr;
  std::size_t size = 0;
  const auto options = static_cast<int>(upb_EncodeOptions_MaxDepth(deepest_message));
  const upb_EncodeStatus status =
      upb_Encode(static_cast<const upb_Message*>(message), &layout, options, arena.get(), &bytes, &size);
  if (status == kUpb_EncodeStatus_OutOfMemory) {
    throw std::bad_alloc();
  }
  if (status != kUpb_EncodeStatus_Ok || size > largest_message) {
    unsupported("the value is too large for protobuf, which holds at most 2 GiB");
  }
  return {bytes, size};
}

}  // namespace tenon::onnx
