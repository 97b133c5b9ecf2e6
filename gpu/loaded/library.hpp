// Looks up functions in a shared library. Everything in this folder calls dlopen, so none of it may
// be linked into the static binary.
#pragma once

#include <dlfcn.h>

#include "base/error.hpp"
#include "base/text.hpp"

#define TRUN_QUOTED(name) #name

/// Declares a member that points to `function` in the class's `library`, with the type that the
/// real header gives it. cuda.h's macros rename some functions, and the lookup follows them.
// NOLINTBEGIN(bugprone-macro-parentheses): `member` is a name.
#define TRUN_BIND(member, function) \
  decltype(&(function)) member = library.find<decltype(&(function))>(TRUN_QUOTED(function))
// NOLINTEND(bugprone-macro-parentheses)

namespace trun {

/// A shared library that stays loaded for good: the driver and NCCL run threads of their own.
struct Library {
  void* handle;
  std::string name;

  /// Throws Error if the function is missing.
  template <class Pointer>
  Pointer find(const char* function) const {
    void* address = ::dlsym(handle, function);
    if (address == nullptr) {
      throw Error(ErrorCode::system, formatted("{} is too old: it lacks {}", name, function));
    }
    return reinterpret_cast<Pointer>(address);
  }
};

}  // namespace trun
