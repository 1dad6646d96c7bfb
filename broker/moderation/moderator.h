#pragma once

#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace belfry {

// What a client wants to publish.
struct Submission {
  std::string user;
  std::string topic;
  std::string event;
  std::string data;  // Valid JSON.
};

// The moderator's decision about one.
struct Review {
  bool allow = false;
  std::string data;      // If it is not empty, it replaces the client's. It has not been validated.
  std::string reason;    // For the client, if it is not allowed.
  absl::Status failure;  // If there is no decision.
};

// Decides whether clients' publications may go out.
class Moderator {
 public:
  // One review for each submission, or an error if there is none at all.
  using Done = std::function<void(absl::StatusOr<std::vector<Review>>)>;

  virtual ~Moderator() = default;

  // Never blocks. Calls `done` exactly once on the broker's loop, perhaps before returning.
  virtual void ReviewBatch(std::vector<Submission> submissions, Done done) = 0;
};

}  // namespace belfry
