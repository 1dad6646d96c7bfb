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
  Bus(BusOptions options, Authorizer& authorizer)
      : rules(std::move(options.rules)),
        registry(options.limits),
        commands(rules.topics, authorizer, registry, runner, publisher, intake) {}

  // Call every Downlinks::kTick.
  void Tick(Now now) {
    tickets.Expire(now);
    downlinks.Tick();
    watchers.Tick();
    receipts.Tick();
    commands.Tick();
    intake.Resume();
  }

  const PublicationRules rules;
  Registry registry;
  Tickets tickets{{}};
  Downlinks downlinks;
  Watchers watchers;
  Receipts receipts;
  Intake intake{[this] { return downlinks.congested() || watchers.congested(); }};
  Publisher publisher{registry, downlinks, receipts, watchers};
  Membership membership{rules.topics, registry, publisher};
  GroupRunner runner{rules, registry, membership, publisher, downlinks};
  CommandQueue commands;
  Hub hub{{registry, membership, commands, publisher, tickets, receipts, downlinks, intake}};
};

}  // namespace belfry
