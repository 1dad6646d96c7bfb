#pragma once

#include <functional>
#include <string_view>

#include "belfry/v1/link.pb.h"
#include "broker/auth/cut_off_cache.h"
#include "broker/auth/postdated_tokens.h"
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
    CutOffCache& cut_offs;
    PostdatedTokens& postdated;
    StoredSignIns* stored;  // Null without a database.
    const Scheduler& clock;
  };

  explicit Admission(const Parts& parts) : parts_(parts) {}

  // Whose ticket this is, or null if it is unknown, used or expired. It does not spend the ticket.
  const v1::Principal* Identify(std::string_view ticket);

  // Calls `done` with kAllowed, or with the refusal. It spends `proof`, if that is set. The answer
  // comes later if cut-offs must first be read, or the sign-in be stored for the other brokers.
  void Admit(const v1::Principal& who, const v1::Proof& proof,
             const std::function<void(v1::Refusal)>& done);

  // Whether a cut-off has ended `who`, by what this broker knows now. Ask again after any wait.
  v1::Refusal CheckCutOffs(const v1::Principal& who) const;

 private:
  void Decide(const v1::Principal& who, const v1::Proof& proof,
              const std::function<void(v1::Refusal)>& done);

  Parts parts_;
  Audit refused_{"sign_in_refused"};
};

}  // namespace belfry
