#pragma once

#include <google/protobuf/message.h>
#include <cstdint>
#include <memory>
#include <string>

#include "broker/auth/api_key.h"

namespace belfry {

// What a method asks of its caller. It has no default, so no method can be added without one.
struct CallPolicy {
  enum class Callers : uint8_t { kBackends, kGateways, kAnybody };

  // Flags, to be joined with |.
  enum Trait : uint8_t {
    // Each call is written to the audit log.
    kAudited = 1,
    // A key that is limited to some topics may make the call without naming any. Otherwise such a
    // call would reach beyond them, as MintTicket would, and is refused.
    kNeedsNoTopic = 2,
    // The handler has each publication checked, and `access` will do for those that need it.
    kPublishes = 4,
  };

  // For backends whose key has `needed`.
  CallPolicy(Right needed, unsigned flags = 0)  // NOLINT(google-explicit-constructor)
      : right(needed), traits(flags) {}
  static CallPolicy ForGateways() { return CallPolicy(Callers::kGateways); }
  static CallPolicy ForAnybody() { return CallPolicy(Callers::kAnybody); }

  bool Has(Trait trait) const { return (traits & trait) != 0; }

  Callers callers = Callers::kBackends;
  Right right{};
  unsigned traits = 0;
  std::string method;  // As in Bus.Publish. MethodTable fills it in.

 private:
  explicit CallPolicy(Callers others) : callers(others) {}
};

// What one call was admitted with.
struct CallAuth {
  const CallPolicy* policy = nullptr;
  std::shared_ptr<const ApiKey> key;  // Null unless the method is for backends.
  // The request that has opened a stream, kept so that it can be checked against a changed key.
  std::shared_ptr<const google::protobuf::Message> request;
};

}  // namespace belfry
