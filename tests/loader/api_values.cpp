// The numbers of the public C++ enums, which apps may store. A release may add lines here, and change none.
// tests/compatibility checks that no enumerator is missing.
#include "tenon/gradients.hpp"
#include "tenon/kit/small_float.hpp"

namespace tenon {
namespace {

constexpr bool has_number(auto enumerator, int number) { return static_cast<int>(enumerator) == number; }

static_assert(has_number(DType::none, 0));
static_assert(has_number(DType::float32, 1));
static_assert(has_number(DType::uint8, 2));
static_assert(has_number(DType::int8, 3));
static_assert(has_number(DType::uint16, 4));
static_assert(has_number(DType::int16, 5));
static_assert(has_number(DType::int32, 6));
static_assert(has_number(DType::int64, 7));
static_assert(has_number(DType::string, 8));
static_assert(has_number(DType::boolean, 9));
static_assert(has_number(DType::float16, 10));
static_assert(has_number(DType::float64, 11));
static_assert(has_number(DType::uint32, 12));
static_assert(has_number(DType::uint64, 13));
static_assert(has_number(DType::complex64, 14));
static_assert(has_number(DType::complex128, 15));
static_assert(has_number(DType::bfloat16, 16));
static_assert(has_number(DType::float8_e4m3fn, 17));
static_assert(has_number(DType::float8_e4m3fnuz, 18));
static_assert(has_number(DType::float8_e5m2, 19));
static_assert(has_number(DType::float8_e5m2fnuz, 20));
static_assert(has_number(DType::uint4, 21));
static_assert(has_number(DType::int4, 22));
static_assert(has_number(DType::float4_e2m1, 23));
static_assert(has_number(DType::float8_e8m0, 24));
static_assert(has_number(DType::uint2, 25));
static_assert(has_number(DType::int2, 26));

static_assert(has_number(Status::unsupported, 1));
static_assert(has_number(Status::invalid, 2));
static_assert(has_number(Status::failed, 3));

static_assert(has_number(LogLevel::debug, 0));
static_assert(has_number(LogLevel::info, 1));
static_assert(has_number(LogLevel::warning, 2));
static_assert(has_number(LogLevel::error, 3));
static_assert(has_number(LogLevel::off, 4));

static_assert(has_number(StorageKind::dense, 0));
static_assert(has_number(StorageKind::csr, 1));
static_assert(has_number(StorageKind::row_sparse, 2));

static_assert(has_number(Write::skip, 0));
static_assert(has_number(Write::overwrite, 1));
static_assert(has_number(Write::in_place, 2));
static_assert(has_number(Write::accumulate, 3));

static_assert(has_number(GradientMode::none, 0));
static_assert(has_number(GradientMode::write, 1));
static_assert(has_number(GradientMode::accumulate, 2));

static_assert(has_number(kit::PowerOfTwo::Rounding::up, 0));
static_assert(has_number(kit::PowerOfTwo::Rounding::down, 1));
static_assert(has_number(kit::PowerOfTwo::Rounding::nearest, 2));

}  // namespace
}  // namespace tenon
