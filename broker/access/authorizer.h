#pragma once

#include <functional>
#include <string_view>

#include "absl/status/statusor.h"

namespace belfry {

struct Permission {
  bool read = false;
  bool write = false;
};

// Says what a user may do with a resource.
class Authorizer {
 public:
  // An error means that there is no answer for now. It is neither a yes nor a no.
  using Answer = std::function<void(const absl::StatusOr<Permission>&)>;

  virtual ~Authorizer() = default;

  // Never blocks. Calls `answer` exactly once on the broker's loop, perhaps before returning.
  virtual void Check(std::string_view user, std::string_view resource, Answer answer) = 0;
};

// For a broker that has no source of permissions.
class DenyAll final : public Authorizer {
 public:
  void Check(std::string_view, std::string_view, Answer answer) override { answer(Permission{}); }
};

}  // namespace belfry
