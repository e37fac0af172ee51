// What a model's file says about the model.
#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace tenon {

/// The fields of ONNX's ModelProto and of its main graph. One that the file leaves out is empty, or 0.
struct Metadata {
  std::string producer_name;
  std::string producer_version;
  std::string domain;
  std::int64_t model_version = 0;
  std::string doc_string;
  std::string graph_name;
  std::string graph_doc_string;
  /// `metadata_props`. Of two entries with one key, the later counts.
  std::map<std::string, std::string> properties;

  bool operator==(const Metadata&) const = default;
};

}  // namespace tenon
