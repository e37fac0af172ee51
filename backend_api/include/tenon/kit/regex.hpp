// Regular expressions and letter case for UTF-8 text. A plugin that includes this links PCRE2's 8-bit library.
#pragma once

#ifndef PCRE2_CODE_UNIT_WIDTH
#define PCRE2_CODE_UNIT_WIDTH 8
#endif
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <memory>
#include <new>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tenon/kit/guard.hpp"
#include "tenon/kit/re2_syntax.hpp"

namespace tenon::kit {
namespace detail {

inline PCRE2_SPTR pcre_units(std::string_view text) {
  return reinterpret_cast<PCRE2_SPTR>(text.empty() ? "" : text.data());
}

inline std::string pcre_message(int status) {
  std::array<char, 256> text{};
  pcre2_get_error_message(status, reinterpret_cast<PCRE2_UCHAR*>(text.data()), text.size());
  return text.data();
}

inline std::shared_ptr<pcre2_code> pcre_compile(std::string_view expression, std::uint32_t options) {
  int status = 0;
  PCRE2_SIZE offset = 0;
  pcre2_code* code =
      pcre2_compile(pcre_units(expression), expression.size(), PCRE2_UTF | options, &status, &offset, nullptr);
  if (code == nullptr) {
    invalid("the pattern \"", expression, "\" is malformed at offset ", offset, ": ", pcre_message(status));
  }
  return {code, pcre2_code_free};
}

inline bool is_ascii(char byte) { return static_cast<unsigned char>(byte) < 0x80; }

}  // namespace detail

/// The bytes of the character that starts with this one.
inline std::size_t character_bytes(char first) {
  return static_cast<std::size_t>(std::max(std::countl_one(static_cast<unsigned char>(first)), 1));
}

/// A compiled expression in RE2's syntax, which many threads may use at once. Faults in it are thrown as Errors.
class Regex {
 public:
  explicit Regex(std::string_view expression);

 private:
  friend class RegexSearch;

  std::shared_ptr<pcre2_code> code_;
  /// Most tokenizers look for one character of a set, or for a run of them, which needs no automaton.
  re2::SetForm form_;
  std::array<bool, 128> has_ascii_{};
};

/// Matches one Regex in any number of texts, on one thread. It follows all alternatives at once, so no text makes it
/// recurse or take exponential time. A text that is not UTF-8 is an Error.
class RegexSearch {
 public:
  explicit RegexSearch(const Regex& regex) : regex_(regex) {}

  bool matches_whole(std::string_view text) {
    // PCRE2_ENDANCHORED would also pass a shorter match, if a failed attempt read to the end.
    const std::optional<std::string_view> longest = match(text, 0, PCRE2_ANCHORED);
    return longest && longest->size() == text.size();
  }

  /// The longest of the first matches from a byte on. A search of a text starts from 0, and goes on from the start of
  /// any character.
  std::optional<std::string_view> find(std::string_view text, std::size_t from) {
    if (regex_.form_ == re2::SetForm::none) {
      return match(text, from, from > 0 ? PCRE2_NO_UTF_CHECK : 0);
    }
    while (from < text.size() && !is_in_set(text, from)) {
      from += character_bytes(text[from]);
    }
    if (from >= text.size()) {
      return std::nullopt;
    }
    std::size_t end = from + character_bytes(text[from]);
    while (regex_.form_ == re2::SetForm::run && end < text.size() && is_in_set(text, end)) {
      end += character_bytes(text[end]);
    }
    return text.substr(from, end - from);
  }

 private:
  bool is_in_set(std::string_view text, std::size_t position) {
    const char first = text[position];
    return detail::is_ascii(first) ? regex_.has_ascii_[static_cast<unsigned char>(first)]
                                   : matches_whole(text.substr(position, character_bytes(first)));
  }

  std::optional<std::string_view> match(std::string_view text, std::size_t from, std::uint32_t options) {
    if (!found_) {
      found_.reset(pcre2_match_data_create(1, nullptr));
      workspace_.resize(1024);
    }
    if (!found_) {
      throw std::bad_alloc();
    }
    const auto attempt = [&] {
      return pcre2_dfa_match(regex_.code_.get(), detail::pcre_units(text), text.size(), from, options, found_.get(),
                             nullptr, workspace_.data(), workspace_.size());
    };
    int status = attempt();
    for (; status == PCRE2_ERROR_DFA_WSSIZE; status = attempt()) {
      workspace_.resize(4 * workspace_.size());
    }
    if (status == PCRE2_ERROR_NOMATCH) {
      return std::nullopt;
    }
    if (status < 0) {
      invalid("a string cannot be matched: ", detail::pcre_message(status));
    }
    // The longest match comes first.
    const PCRE2_SIZE* const ends = pcre2_get_ovector_pointer(found_.get());
    return text.substr(ends[0], ends[1] - ends[0]);
  }

  const Regex& regex_;
  std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> found_{nullptr, pcre2_match_data_free};
  std::vector<int> workspace_;
};

inline Regex::Regex(std::string_view expression)
    : code_(detail::pcre_compile(re2::as_pcre2(expression), PCRE2_DOLLAR_ENDONLY | PCRE2_NO_AUTO_POSSESS |
                                                                PCRE2_ALT_CIRCUMFLEX | PCRE2_NEVER_BACKSLASH_C)),
      form_(re2::set_form(expression)) {
  std::uint32_t back_references = 0;
  pcre2_pattern_info(code_.get(), PCRE2_INFO_BACKREFMAX, &back_references);
  if (back_references > 0) {
    invalid("the pattern \"", expression, "\" refers back to a group, which RE2's syntax does not allow");
  }
  RegexSearch search(*this);
  for (std::size_t code = 0; form_ != re2::SetForm::none && code < has_ascii_.size(); ++code) {
    has_ascii_[code] = search.matches_whole(std::string(1, static_cast<char>(code)));
  }
}

enum class LetterCase : std::uint8_t { lower, upper };

/// Maps single letters by Unicode's rules, which no locale changes. Many threads may use it at once.
class CaseMapping {
 public:
  explicit CaseMapping(LetterCase target) : is_lower_(target == LetterCase::lower) {}

  /// These languages have mappings of their own, for the letter i.
  static bool differs_in(std::string_view locale) {
    const std::string_view language = locale.substr(0, locale.find_first_of("_-."));
    return language == "tr" || language == "az" || language == "lt";
  }

  std::string operator()(std::string_view text) const {
    if (std::all_of(text.begin(), text.end(), detail::is_ascii)) {
      return of_ascii(std::string(text));
    }
    const std::string_view replacement = is_lower_ ? "\\L$0" : "\\U$0";
    // No letter's other case takes more than twice its bytes.
    std::string result((2 * text.size()) + 1, '\0');
    PCRE2_SIZE length = result.size();
    const int status = pcre2_substitute(everything_.get(), detail::pcre_units(text), text.size(), 0,
                                        PCRE2_SUBSTITUTE_EXTENDED, nullptr, nullptr, detail::pcre_units(replacement),
                                        replacement.size(), reinterpret_cast<PCRE2_UCHAR*>(result.data()), &length);
    if (status < 0) {
      invalid("a string of ", text.size(), " bytes cannot change case: ", detail::pcre_message(status));
    }
    result.resize(length);
    return result;
  }

 private:
  std::string of_ascii(std::string text) const {
    const char first = is_lower_ ? 'A' : 'a';
    const char last = is_lower_ ? 'Z' : 'z';
    for (char& letter : text) {
      letter = static_cast<char>(letter >= first && letter <= last ? letter ^ ('a' - 'A') : letter);
    }
    return text;
  }

  bool is_lower_;
  std::shared_ptr<pcre2_code> everything_ = detail::pcre_compile(".*", PCRE2_DOTALL | PCRE2_UCP);
};

}  // namespace tenon::kit
