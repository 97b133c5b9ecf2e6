// A helper for std::visit.
#pragma once

#include <concepts>

namespace trun {

/// Makes one visitor of several lambdas.
template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};
template <class... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

/// Lets one generic lambda take several of a variant's types.
template <class Type, class... Choices>
concept OneOf = (std::same_as<Type, Choices> || ...);

}  // namespace trun
