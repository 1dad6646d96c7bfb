#pragma once

#include <functional>
#include <memory>
#include <utility>

#include "absl/cleanup/cleanup.h"

namespace belfry {

// Keeps something in force until the last copy of the hold is destroyed, and then calls `release`.
// `Subject` only names what is held, so that one kind of hold cannot be passed for another. A
// default-constructed hold holds nothing.
template <typename Subject>
class Hold {
 public:
  Hold() = default;
  explicit Hold(std::function<void()> release)
      : release_(std::make_shared<Release>(std::move(release))) {}

  explicit operator bool() const { return release_ != nullptr; }

 private:
  using Release = decltype(absl::MakeCleanup(std::function<void()>()));

  std::shared_ptr<Release> release_;
};

}  // namespace belfry
