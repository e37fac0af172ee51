// The commonest eager calls, as they are usually written. A number takes the type and the device of the array.
#pragma once

#include <cstdint>
#include <vector>

#include "tenon/array.hpp"

namespace tenon {

TENON_API Array operator+(const Array& left, const Array& right);
TENON_API Array operator-(const Array& left, const Array& right);
TENON_API Array operator*(const Array& left, const Array& right);
TENON_API Array operator/(const Array& left, const Array& right);
TENON_API Array operator-(const Array& array);

/// These write to the array on the left, which every copy of it sees.
TENON_API Array operator+=(const Array& left, const Array& right);
TENON_API Array operator-=(const Array& left, const Array& right);
TENON_API Array operator*=(const Array& left, const Array& right);
TENON_API Array operator/=(const Array& left, const Array& right);

/// An array of rank 0. Throws if the type of `like` is an integer one that cannot hold the number.
TENON_API Array scalar_like(const Array& like, double number);

inline Array operator+(const Array& left, double right) { return left + scalar_like(left, right); }
inline Array operator-(const Array& left, double right) { return left - scalar_like(left, right); }
inline Array operator*(const Array& left, double right) { return left * scalar_like(left, right); }
inline Array operator/(const Array& left, double right) { return left / scalar_like(left, right); }
inline Array operator+(double left, const Array& right) { return scalar_like(right, left) + right; }
inline Array operator-(double left, const Array& right) { return scalar_like(right, left) - right; }
inline Array operator*(double left, const Array& right) { return scalar_like(right, left) * right; }
inline Array operator/(double left, const Array& right) { return scalar_like(right, left) / right; }

TENON_API Array matmul(const Array& left, const Array& right);
TENON_API Array relu(const Array& array);
TENON_API Array cast(const Array& array, DType dtype);
/// One size may be -1, for whatever is left.
TENON_API Array reshape(const Array& array, const std::vector<std::int64_t>& shape);
/// With no order, the axes are reversed.
TENON_API Array transpose(const Array& array, const std::vector<std::int64_t>& order = {});
/// With no axes, over all of them.
TENON_API Array sum(const Array& array, const std::vector<std::int64_t>& axes = {}, bool keeps_axes = false);
TENON_API Array mean(const Array& array, const std::vector<std::int64_t>& axes = {}, bool keeps_axes = false);

}  // namespace tenon
