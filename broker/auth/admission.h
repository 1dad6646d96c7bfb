#pragma once

#include <functional>
#include <string_view>

#include "belfry/v1/link.pb.h"
#include "broker/auth/lockouts.h"
#include "broker/auth/proofs.h"
#include "broker/auth/stored_sign_ins.h"
#include "broker/auth/tickets.h"
#include "common/base/clock.h"
#include "common/runtime/audit.h"

namespace belfry {

// Decides whether a user who has shown a ticket or a verified token may come in, over a socket or
// an HTTP route. Each refusal is written to the audit log.
class Admission {
 public:
  struct Parts {
    const Tickets& tickets;
    Proofs& proofs;
    Lockouts& lockouts;
    StoredSignIns* stored;  // Null without a database.
    const Scheduler& clock;
  };

  explicit Admission(const Parts& parts) : parts_(parts) {}

  // Whose ticket this is, or null if it is unknown, used or expired. It does not spend the ticket.
  const v1::Principal* Identify(std::string_view ticket);

  // Calls `done` with kAllowed, or with the refusal. It spends `proof`, if that is set. The answer
  // comes later if the sign-in must first be stored for the other brokers.
  void Admit(const v1::Principal& who, const v1::Proof& proof,
             const std::function<void(v1::Refusal)>& done);

 private:
  Parts parts_;
  Audit refused_{"sign_in_refused"};
};

}  // namespace belfry
