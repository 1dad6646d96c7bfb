#pragma once

#include <utility>

#include "broker/sockets/commands/link_dispatcher.h"

namespace belfry {

struct BusOptions {
  PublicationRules rules;
  Registry::Limits limits;
};

// The parts of the live bus, wired together. All of it belongs to one thread.
struct Bus {
  using NewReplicator = std::function<std::unique_ptr<Replicator>(Bus&)>;

  static std::unique_ptr<Replicator> Alone(Bus&) { return std::make_unique<Replicator>(); }

  // What `join` makes must not use the bus while either is being made.
  Bus(BusOptions options, Authorizer& authorizer, Scheduler& scheduler,
      const NewReplicator& join = Alone)
      : rules(std::move(options.rules)),
        clock(scheduler),
        own_replicator(join(*this)),
        permits(authorizer, scheduler, [this](const Permit& permit) { evictor.OnLost(permit); }),
        registry(options.limits) {}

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

  WaitingBytes waiting_bytes;  // Before all that may hold a reservation.
  const PublicationRules rules;
  Scheduler& clock;
  const std::unique_ptr<Replicator> own_replicator;  // Before all that may have a hold from it.
  Replicator& replicator = *own_replicator;
  Permits permits;
  Registry registry;
  Tickets tickets{{}};
  Proofs proofs;
  Lockouts lockouts;
  Downlinks downlinks{[this](const std::string& user, bool throttled) {
    replicator.TellThrottled(user, throttled);
    if (!throttled) clock.After({}, [this, user] { commands.Resume(user); });
  }};
  Watchers watchers;
  Receipts receipts;
  Intake intake{[this] { return downlinks.congested() || watchers.congested(); },
                [this] { return replicator.congested(); }};
  Publisher publisher{{registry, downlinks, receipts, watchers, replicator, clock}};
  Membership membership{rules.topics, registry, permits, publisher, replicator};
  Evictor evictor{rules.topics, registry, permits, membership, publisher, downlinks};
  Refresher refresher{rules.topics, registry, tickets, lockouts, evictor, clock};
  GroupRunner runner{{rules, registry, membership, evictor, refresher, publisher, downlinks}};
  CommandQueue commands{{rules.topics, permits, registry, refresher, runner, publisher, intake,
                         replicator, downlinks, waiting_bytes}};
  Entrance entrance{
      {registry, membership, publisher, tickets, proofs, lockouts, downlinks, replicator, clock}};
  Hub hub{{registry, membership, commands, publisher, entrance, lockouts, receipts, downlinks,
           intake, replicator}};
};

}  // namespace belfry
