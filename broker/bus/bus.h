#pragma once

#include <utility>

#include "broker/bus/hub.h"

namespace belfry {

struct BusOptions {
  PublicationRules rules;
  Registry::Limits limits;
};

// The parts of the live bus, wired together. All of it belongs to one thread.
struct Bus {
  Bus(BusOptions options, Authorizer& authorizer, Scheduler& scheduler)
      : rules(std::move(options.rules)),
        permits(authorizer, scheduler, [this](const Permit& permit) { evictor.OnLost(permit); }),
        registry(options.limits),
        refresher(rules.topics, registry, tickets, lockouts, evictor, scheduler) {}

  // Call every Downlinks::kTick.
  void Tick(Now now) {
    tickets.Expire(now);
    proofs.Expire(now);
    downlinks.Tick();
    watchers.Tick();
    receipts.Tick();
    commands.Tick();
    intake.Resume();
  }

  // For a backend's publication, which may be an order to evict.
  Publisher::Sent Publish(Draft& draft, const Publisher::Report& report = nullptr) {
    evictor.Obey(draft);
    return publisher.Send(draft, report);
  }

  const PublicationRules rules;
  Permits permits;
  Registry registry;
  Tickets tickets{{}};
  Proofs proofs;
  Lockouts lockouts;
  Downlinks downlinks;
  Watchers watchers;
  Receipts receipts;
  Intake intake{[this] { return downlinks.congested() || watchers.congested(); }};
  Publisher publisher{registry, downlinks, receipts, watchers};
  Membership membership{rules.topics, registry, permits, publisher};
  Evictor evictor{rules.topics, registry, permits, membership, publisher, downlinks};
  Refresher refresher;
  GroupRunner runner{{rules, registry, membership, evictor, refresher, publisher, downlinks}};
  CommandQueue commands{{rules.topics, permits, registry, refresher, runner, publisher, intake}};
  Hub hub{{registry, membership, commands, publisher, tickets, proofs, lockouts, receipts,
           downlinks, intake}};
};

}  // namespace belfry
