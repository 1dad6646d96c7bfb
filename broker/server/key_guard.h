#pragma once

#include <google/protobuf/message.h>
#include <span>
#include <string_view>

#include "absl/status/statusor.h"
#include "belfry/v1/peer.pb.h"
#include "broker/auth/keyring.h"
#include "broker/server/call_policy.h"
#include "common/protocol/topic.h"
#include "common/runtime/audit.h"
#include "common/runtime/metrics.h"

namespace belfry {

// Decides what each key may do, over gRPC and HTTP alike, and writes that part of the audit log.
// A refusal is Unauthenticated for an unknown key, and otherwise PermissionDenied. Thread-safe.
class KeyGuard {
 public:
  KeyGuard(const Keyring& backend_keys, const Keyring& gateway_keys, Metrics& metrics);

  // Checks a call's authorization header, before its request is read.
  absl::StatusOr<CallAuth> Admit(const CallPolicy& policy, std::string_view authorization);
  // The same, with no line in the log.
  bool WouldAdmit(const CallPolicy& policy, std::string_view authorization) const;
  // For a call that is still open after the keys have changed. It gives `auth` the key as it is
  // now.
  absl::Status Readmit(CallAuth& auth);

  // Checks the topics that a request names, which are its fields `topic`, `topics`, `resource` and
  // `parent`. `request` is null if its handler decodes it.
  absl::Status CheckRequest(const CallAuth& auth, const google::protobuf::Message* request);
  // Checks one publication of a method that has the trait kPublishes. `removal` may be null.
  absl::Status CheckPublication(const CallAuth& auth, std::span<const Topic> topics,
                                const v1::Removal* removal);

  // Writes the line for a call of a method that has the trait kAudited.
  void RecordCall(const CallAuth& auth, const google::protobuf::Message& request,
                  const absl::Status& outcome);

 private:
  Keyring::Found FindKey(const CallPolicy& policy, std::string_view authorization) const;
  absl::Status RefuseKey(const CallPolicy& policy, std::string_view name, const absl::Status& why);
  absl::Status RefuseRight(const CallAuth& auth, Right right, std::string_view topic = {});
  absl::Status CheckTopic(const CallAuth& auth, std::string_view field, std::string_view topic);
  absl::Status Refuse(const CallAuth& auth, std::string_view reason, std::string_view topic,
                      std::string_view message);

  const Keyring& backend_keys_;
  const Keyring& gateway_keys_;
  Counter& unknown_count_;
  Counter& denied_count_;
  // Anybody can cause the first kind of line, and only the holder of a key the others.
  Audit unknown_{"key_refused"};
  Audit denied_{"call_refused", TokenBucket::Rate{.per_second = 1000, .burst = 10'000}};
  Audit calls_{"call", std::nullopt};
};

}  // namespace belfry
