#pragma once

#include <utility>

#include "broker/access/authorizer.h"
#include "broker/bus/downlinks.h"
#include "broker/bus/hub.h"
#include "broker/bus/intake.h"
#include "broker/bus/publisher.h"
#include "broker/bus/registry.h"
#include "broker/bus/tickets.h"
#include "common/topic.h"

namespace belfry {

struct BusOptions {
  TopicRules topics;
  Registry::Limits limits;
  size_t max_event_bytes;
};

// The parts of the live bus, wired together. All of it belongs to one thread.
struct Bus {
  Bus(BusOptions bus_options, Authorizer& authorizer)
      : options(std::move(bus_options)),
        hub(options.topics, authorizer, registry, tickets, downlinks) {}

  // Call every Downlinks::kTick.
  void Tick(Now now) {
    tickets.Expire(now);
    downlinks.Tick();
    intake.Resume();
  }

  const BusOptions options;
  Registry registry{options.limits};
  Tickets tickets{{}};
  Downlinks downlinks;
  Intake intake{downlinks};
  Publisher publisher{options.topics, options.max_event_bytes, registry, downlinks};
  Hub hub;
};

}  // namespace belfry
