// Lists of one integer, which many rows give as an axis, a start or an end.
#pragma once

namespace tenon::testing {

inline constexpr const char* zero = "int64[1] {0}";
inline constexpr const char* one = "int64[1] {1}";
inline constexpr const char* minus_one = "int64[1] {-1}";

}  // namespace tenon::testing
