// Sizes as Python expressions.
#include <algorithm>
#include <string>

#include "shape_inference/algebra/polynomial.hpp"
#include "shape_inference/dim.hpp"

namespace tenon {
namespace {

using algebra::Atom;
using algebra::Term;

bool is_division(const Atom& atom) { return atom.kind == Atom::Kind::quotient || atom.kind == Atom::Kind::remainder; }

std::string listed(std::span<const Dim> sizes) {
  std::string text;
  for (const Dim& size : sizes) {
    text += (text.empty() ? "" : ", ") + size.to_string();
  }
  return text;
}

/// An operand of a division, in brackets unless it is a number, a name or a call.
std::string operand_text(const Dim& size) {
  const Atom* atom = algebra::sole_atom(size);
  const bool is_bare = size.is_constant() || (atom != nullptr && !is_division(*atom));
  return is_bare ? size.to_string() : "(" + size.to_string() + ")";
}

std::string atom_text(const Atom& atom) {
  switch (atom.kind) {
    case Atom::Kind::quotient: return operand_text(atom.operands[0]) + " // " + operand_text(atom.operands[1]);
    case Atom::Kind::remainder: return operand_text(atom.operands[0]) + " % " + operand_text(atom.operands[1]);
    case Atom::Kind::min: return "min(" + listed(atom.operands) + ")";
    case Atom::Kind::max: return "max(" + listed(atom.operands) + ")";
    case Atom::Kind::broadcast: return "broadcast(" + listed(atom.operands) + ")";
    default: return atom.symbol.name;
  }
}

/// A term without its sign. A leading minus binds more tightly than a division that follows it.
std::string magnitude_text(const Term& term, bool follows_leading_minus) {
  std::string text = std::to_string(term.coefficient).substr(term.coefficient < 0 ? 1 : 0);
  if (text == "1" && !term.factors.empty()) {
    text.clear();
  }
  const bool stands_alone = text.empty() && term.factors.size() == 1 && !follows_leading_minus;
  for (const algebra::AtomPtr& factor : term.factors) {
    text += text.empty() ? "" : "*";
    text += is_division(*factor) && !stands_alone ? "(" + atom_text(*factor) + ")" : atom_text(*factor);
  }
  return text;
}

}  // namespace

std::string Dim::to_string() const {
  if (is_constant()) {
    return std::to_string(constant_);
  }
  // The first positive term leads: "5 - n" reads better than "-n + 5".
  algebra::Terms terms = expression_->terms;
  const auto positive = std::ranges::find_if(terms, [](const Term& term) { return term.coefficient > 0; });
  if (positive != terms.end()) {
    std::rotate(terms.begin(), positive, positive + 1);
  }
  std::string text;
  for (const Term& term : terms) {
    const bool is_negative = term.coefficient < 0;
    if (text.empty()) {
      text = (is_negative ? "-" : "") + magnitude_text(term, is_negative);
    } else {
      text += (is_negative ? " - " : " + ") + magnitude_text(term, false);
    }
  }
  return text;
}

std::string to_string(std::span<const Dim> sizes) { return "[" + listed(sizes) + "]"; }

}  // namespace tenon
