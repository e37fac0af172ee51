// Fills in the messages for tensors, types and attributes.
#pragma once

#include <string_view>
#include <vector>

#include "core/onnx/export.hpp"
#include "core/onnx/message.hpp"

namespace tenon::onnx {

class MessageWriter {
 public:
  upb_Arena* arena() const { return arena_.get(); }
  /// A copy that lives as long as the messages.
  upb_StringView kept(std::string_view text) const;

  /// The message points into the constant, which this keeps.
  void fill(onnx_TensorProto* message, const ConstantPtr& constant);
  void fill(onnx_TypeProto* message, const DeclaredType& type) const;
  void fill(onnx_AttributeProto* message, const Attribute& attribute);

  /// Of all the tensors so far.
  std::size_t payload_bytes() const { return payload_bytes_; }
  /// Has the larger tensors so far refer to a data file, whose contents it adds to the model.
  void move_payloads(std::string_view file, ExportedModel& model) const;

  /// upb answers false when it is out of memory.
  static void check(bool was_added);

 private:
  void fill(onnx_SparseTensorProto* message, const ConstantPtr& constant);
  void decode(std::string_view bytes, void* message, const upb_MiniTable& layout) const;

  Arena arena_;
  std::vector<std::pair<onnx_TensorProto*, ConstantPtr>> tensors_;
  std::size_t payload_bytes_ = 0;
};

}  // namespace tenon::onnx
