// Makes a direct call on the caller's thread, if nothing is in its way.
#pragma once

#include <span>
#include <string_view>

#include "core/eager/dispatch.hpp"

namespace tenon {

/// For a dispatch that has a direct call, and outputs that have been checked. Returns false, having done nothing, if
/// the call would have to wait.
bool try_direct(const std::shared_ptr<Session>& session, const Dispatch& dispatch, std::span<const Array> inputs,
                std::span<Output> outputs);

/// The same from the top, past every layer, for a call with no options and one output. It returns
/// false for anything but the plain case, and so for every call that is wrong.
bool try_shortcut(std::string_view op, std::span<const Array> inputs, Output& output,
                  const NamedAttributes& attributes = {});

}  // namespace tenon
