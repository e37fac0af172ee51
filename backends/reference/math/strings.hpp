// Reading the elements of string tensors.
#pragma once

#include <cstdint>
#include <string_view>

#include "tenon/kit/tensor.hpp"

namespace tenon::reference::math {

inline std::string_view text_at(kit::Tensor strings, std::int64_t position) {
  const tenon_string& element = strings.data<const tenon_string>()[position];
  return {element.data, element.length};
}

}  // namespace tenon::reference::math
