// ONNX's regular expressions are RE2's. PCRE2 reads nearly all of them the same way, and this mends the rest.
#pragma once

#include <string>
#include <string_view>

namespace tenon::reference::math {

/// The PCRE2 expression that matches what this one does in RE2.
std::string from_re2(std::string_view expression);

}  // namespace tenon::reference::math
