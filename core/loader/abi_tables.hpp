// Reading what a plugin hands over: tables of any version, text, attributes, and the results of its calls.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>

#include "core/loader/host.hpp"
#include "shape_inference/attributes.hpp"
#include "tenon/abi/kernel.h"
#include "tenon/kit/guard.hpp"

namespace tenon {

/// Copies as much of a table as both sides know. Throws if it is null or has fewer than `least` bytes.
void copy_table_bytes(std::string_view what, const void* table, std::size_t least, void* copy, std::size_t size);

/// A table at this host's size, with zeros in the slots that the plugin's version lacks. The plugin's
/// must reach the end of `last_required`.
template <typename Table, typename Slot>
Table copy_table(std::string_view what, const Table* table, Slot Table::* last_required) {
  Table copy{};
  const auto* end = reinterpret_cast<const std::byte*>(&(copy.*last_required) + 1);
  copy_table_bytes(what, table, end - reinterpret_cast<const std::byte*>(&copy), &copy, sizeof copy);
  return copy;
}

struct RequiredSlot {
  template <typename Pointer>
  RequiredSlot(std::string_view slot_name, Pointer value) : name(slot_name), is_set(value != nullptr) {}

  std::string_view name;
  bool is_set;
};

/// Throws an Error that names the first slot that is null.
void require_slots(std::string_view what, std::initializer_list<RequiredSlot> slots);

/// A checked copy of a kernel's steps, whose text slots still point into the plugin.
tenon_kernel copy_kernel_table(const tenon_kernel* table);

/// The array of a table, which may be null only if it is empty.
template <typename T>
std::span<const T> array_from_abi(std::string_view what, std::string_view slot, const T* first, std::uint64_t count) {
  if (count > 0) {
    require_slots(what, {{slot, first}});
  }
  return {first, count};
}

/// The text of an optional slot.
inline std::string text_from_abi(const char* text, const char* fallback = "") {
  return text != nullptr && *text != '\0' ? text : fallback;
}

/// Standard operators have the empty domain, whichever of its names the plugin uses.
std::string domain_from_abi(const char* domain);

ConstantPtr constant_from_abi(tenon_dtype dtype, std::int64_t rank, const std::int64_t* shape, const void* data);

/// A checked copy of an attribute's table, whose arrays still point into the plugin.
tenon_attribute copy_attribute_table(const tenon_attribute* table);
/// The values of a table that `copy_attribute_table` gave.
Attribute attribute_from_abi(const tenon_attribute& table);

/// Calls `slot(error)` and throws what it reports, or what a plugin that breaks the ABI throws.
template <typename Slot>
void call_plugin(const Slot& slot) {
  ErrorSink error;
  tenon_status status = TENON_OK;
  if (kit::guard(&error, [&] { status = slot(&error); }) != TENON_OK) {
    throw Error(Status::failed, "it threw an exception across the ABI: " + error.text());
  }
  error.check(status);
}

}  // namespace tenon
