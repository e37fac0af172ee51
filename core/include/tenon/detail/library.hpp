// What the public headers must know of the library's inside. None of it is part of the API.
#pragma once

/// Marks what the library exports. Everything else in it is hidden.
#define TENON_API __attribute__((visibility("default")))
/// Hides a member of an exported class.
#define TENON_INTERNAL __attribute__((visibility("hidden")))

namespace tenon::detail {

class Observer;
struct RuntimeAccess;
class StopSignal;
struct Storage;
struct TensorAccess;

}  // namespace tenon::detail
