#pragma once

#include <memory>
#include <mutex>
#include <string>

#include "common/base/text.h"

namespace belfry {

// Bounds the responses that wait for each user to read them. For any thread.
class UnsentBytes {
 public:
  static constexpr size_t kMaxPerUser = size_t{16} << 20;

  // The bytes count until the result is dropped. It is null if the user has too many already.
  std::shared_ptr<void> Reserve(const std::string& user, size_t bytes);

 private:
  struct Counts {
    std::mutex mutex;
    StringMap<size_t> by_user;
  };

  // Shared, since a connection may be the last to go.
  std::shared_ptr<Counts> counts_ = std::make_shared<Counts>();
};

}  // namespace belfry
