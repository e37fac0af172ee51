// Names a fusion after its members.
#pragma once

#include <span>
#include <string>

#include "tenon/kit/node.hpp"

namespace tenon::cpu {

/// Such as "Conv+Add+Relu".
inline std::string joined_operators(std::span<const kit::Node> members) {
  std::string name;
  for (const kit::Node member : members) {
    name += name.empty() ? "" : "+";
    name += member.op();
  }
  return name;
}

}  // namespace tenon::cpu
