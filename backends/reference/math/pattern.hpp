// Regular expressions and letter case for UTF-8 text, through PCRE2.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace tenon::reference::math {

enum class LetterCase : std::uint8_t { lower, upper };

/// A compiled expression, which many threads may use at once. Faults in it or in the text are thrown as Errors.
class Pattern {
 public:
  /// Takes RE2's syntax.
  explicit Pattern(std::string_view expression);

  /// Follows all alternatives at once, so no text makes it recurse or take exponential time.
  bool matches_whole(std::string_view text) const;

 private:
  std::shared_ptr<void> code_;
};

/// By Unicode's mapping of single letters, which no locale changes.
std::string in_case(LetterCase letter_case, std::string_view text);

}  // namespace tenon::reference::math
