#include "core/ops/gradients/backward.hpp"

#include <algorithm>

#include "core/ops/math/shaping.hpp"

namespace tenon {
namespace {

bool may_be_equal(const Dim& left, const Dim& right) { return equal(left, right).decide() != Truth::no; }

}  // namespace

const Fact* Backward::fact(std::string_view name) const {
  const auto found = std::ranges::find(node_.facts, name, &Fact::name);
  return found != node_.facts.end() ? &*found : nullptr;
}

Integers Backward::resolved(std::string_view name) const {
  const Fact* found = fact(name);
  std::optional<Integers> numbers = found != nullptr ? constants_of(found->values) : std::nullopt;
  if (!numbers) {
    throw CannotTell{};
  }
  return std::move(*numbers);
}

Backward::Term Backward::seed(std::size_t position) const {
  return has_seed(position) ? Term(builder_, seeds_[position]) : zeros_like(output(position));
}

void Backward::give(std::size_t position, const Term& gradient) {
  if (!wants(position)) {
    return;
  }
  const ValueType wanted = builder_.type(node_.input(position));
  const ValueType given = builder_.type(gradient.id());
  const bool fits = !given.shape || !wanted.shape || std::ranges::equal(*given.shape, *wanted.shape, may_be_equal);
  if (given.dtype != wanted.dtype || !fits) {
    failed("the gradient of input {} must be {}, got {}", position, wanted.to_string(), given.to_string());
  }
  // With the input's own expressions for sizes, the gradients before it can tell what was broadcast.
  gradients_[position] = shaped_like(gradient, input(position)).id();
}

}  // namespace tenon
