// Names a fusion after its members.
#pragma once

#include <span>
#include <string>

#include "tenon/kit/node.hpp"

namespace tenon::cpu {

/// Such as "Conv+Add+Relu". The many quantization nodes of a quantized model show as one word in front.
inline std::string joined_operators(std::span<const kit::Node> members) {
  std::string name;
  bool is_quantized = false;
  for (const kit::Node member : members) {
    if (member.is("QuantizeLinear") || member.is("DequantizeLinear")) {
      is_quantized = true;
      continue;
    }
    name += name.empty() ? "" : "+";
    name += member.op();
  }
  return is_quantized ? "Quantized" + name : name;
}

}  // namespace tenon::cpu
