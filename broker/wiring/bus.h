#pragma once

#include <functional>
#include <utility>

#include "belfry/v1/peer.pb.h"
#include "broker/access/authorizer.h"
#include "broker/access/permits.h"
#include "broker/access/removals.h"
#include "broker/auth/admission.h"
#include "broker/auth/closed_sockets.h"
#include "broker/auth/cut_off_cache.h"
#include "broker/auth/postdated_tokens.h"
#include "broker/auth/proofs.h"
#include "broker/auth/stored_sign_ins.h"
#include "broker/auth/ticket_exchange.h"
#include "broker/auth/tickets.h"
#include "broker/cluster/cluster.h"
#include "broker/cluster/peers.h"
#include "broker/cluster/routing.h"
#include "broker/gateways/downlinks.h"
#include "broker/gateways/receipts.h"
#include "broker/gateways/user_throttle.h"
#include "broker/moderation/review_queue.h"
#include "broker/presence/presence.h"
#include "broker/publish/peer_publications.h"
#include "broker/publish/publication_rules.h"
#include "broker/publish/publish_pipeline.h"
#include "broker/publish/publish_scheduler.h"
#include "broker/publish/publisher.h"
#include "broker/publish/watchers.h"
#include "broker/sockets/commands/backend_subscriptions.h"
#include "broker/sockets/commands/command_queue.h"
#include "broker/sockets/commands/command_runner.h"
#include "broker/sockets/commands/link_dispatcher.h"
#include "broker/sockets/commands/namespace_changer.h"
#include "broker/sockets/commands/waiting_bytes.h"
#include "broker/sockets/evictor.h"
#include "broker/sockets/refresher.h"
#include "broker/sockets/registry/registry.h"
#include "broker/sockets/socket_opener.h"
#include "broker/sockets/sockets.h"
#include "common/base/clock.h"

namespace belfry {

struct BusOptions {
  PublicationRules rules;
  Registry::Limits limits;
};

// Wires together the parts of the live bus: all that a broker needs to hold sockets and deliver
// events. Each part is handed only parts that stand above it here, and are therefore complete.
// Where an earlier part must call a later one, the later one registers a callback.
//
// Only the wiring and tests may know this struct. All of it belongs to one thread.
struct Bus {
  // What the bus is handed. It must all outlive the bus.
  struct Environment {
    Authorizer& authorizer;
    Cluster& cluster;
    Scheduler& clock;
    StoredSignIns* sign_ins = nullptr;                 // Null without a database.
    CutOffCache::Reader read_cut_offs;                 // Likewise.
    std::function<void(std::function<void()>)> yield;  // As in PublishScheduler::Hooks.
    Moderator* moderator = nullptr;                    // Null if no namespace may have `moderate`.
  };

  Bus(BusOptions options, Environment environment)
      : env(std::move(environment)),
        rules(std::move(options.rules)),
        registry_limits(options.limits) {}

  // Call every Downlinks::kTick.
  void Tick(Now now) {
    tickets.Expire(now);
    proofs.Expire(now);
    downlinks.Tick();
    watchers.Tick();
    receipts.Tick();
    commands.Tick();
    scheduler.Resume();
  }

  const Environment env;
  PublicationRules rules;  // Only `namespaces` changes them.
  const Registry::Limits registry_limits;
  Routing& routing = env.cluster.routing();
  Peers& peers = env.cluster.peers();

  // Tables. A permit's waiting callbacks may hold reservations, and the registry holds permits.
  WaitingBytes waiting_bytes;
  Permits permits{env.authorizer, env.clock};
  ReviewQueue reviews{env.moderator, env.clock};
  Registry registry{registry_limits};

  // Signing in.
  Tickets tickets{{}};
  TicketExchange exchange{tickets, peers, env.clock};
  Proofs proofs;
  PostdatedTokens postdated;
  CutOffCache cut_offs{env.read_cut_offs};
  ClosedSockets closed;
  Admission admission{{tickets, proofs, cut_offs, postdated, env.sign_ins, env.clock}};

  // Delivering.
  Downlinks downlinks;
  UserThrottle throttle{downlinks, peers, env.clock};
  Receipts receipts;
  Watchers watchers;
  PublishScheduler scheduler{{
      .congested_here = [this] { return downlinks.congested() || watchers.congested(); },
      .congested_elsewhere = [this] { return routing.congested(); },
      .yield = env.yield,
  }};
  Publisher publisher{{registry, downlinks, receipts, watchers, routing, peers.self(), env.clock}};
  PeerPublications from_peers{rules.topics, routing, scheduler, publisher, downlinks};

  // Changing subscriptions, and taking them away.
  Presence presence{{rules.topics, registry, publisher, downlinks, routing, peers, env.clock}};
  Sockets sockets{{rules.topics, registry, permits, presence, publisher, routing}};
  Evictor evictor{{rules.topics, registry, permits, cut_offs, closed, sockets, downlinks}};
  Removals removals{permits,
                    env.cluster.removal_log(),
                    {.apply =
                         [this](const v1::Removal& removal) {
                           evictor.Apply(removal, Evictor::Closing::kOlderCredentials);
                         },
                     .set_current = std::bind_front(&Evictor::SetLogCurrent, &evictor)}};
  PublishPipeline pipeline{scheduler, removals, publisher};

  // What gateways and backends ask for.
  SocketOpener opener{{registry, closed, cut_offs, admission, tickets, exchange, sockets, downlinks,
                       routing, env.clock}};
  Refresher refresher{{registry, tickets, cut_offs, evictor, env.clock}};
  CommandRunner runner{
      {rules, registry, presence, cut_offs, sockets, evictor, refresher, pipeline, downlinks}};
  CommandQueue commands{{rules.topics, registry, refresher, permits, reviews, exchange, runner,
                         sockets, presence, scheduler, routing, peers.joined(), downlinks, throttle,
                         waiting_bytes}};
  BackendSubscriptions backend_subscriptions{
      {rules.topics, registry, sockets, commands, closed, downlinks, receipts, routing}};
  LinkDispatcher dispatcher{
      {registry, sockets, opener, commands, downlinks, receipts, scheduler, peers}};

  NamespaceChanger namespaces{
      {rules.topics, registry, cut_offs, permits, evictor, commands, watchers}};
};

}  // namespace belfry
