#pragma once

#include "belfry/v1/link.pb.h"
#include "broker/access/gates.h"
#include "broker/auth/cut_off_cache.h"
#include "broker/gateways/downlinks.h"
#include "broker/presence/presence.h"
#include "broker/publish/after_reply.h"
#include "broker/publish/publication_rules.h"
#include "broker/publish/publish_pipeline.h"
#include "broker/sockets/commands/command_group.h"
#include "broker/sockets/evictor.h"
#include "broker/sockets/refresher.h"
#include "broker/sockets/registry/registry.h"
#include "broker/sockets/sockets.h"
#include "common/base/ids.h"
#include "common/runtime/audit.h"

namespace belfry {

// Carries out a group of commands whose gates have answered. The reply is queued on the link in the
// same step that changes the registry, ahead of the events that the commands cause. So a gateway
// sees replies and publications in the order in which they were decided, and no event precedes the
// acknowledgement of its topic.
class CommandRunner {
 public:
  struct Parts {
    const PublicationRules& rules;
    const Registry& registry;
    const Presence& presence;
    const CutOffCache& cut_offs;
    Sockets& sockets;
    Evictor& evictor;
    Refresher& refresher;
    PublishPipeline& pipeline;
    Downlinks& downlinks;
  };

  explicit CommandRunner(const Parts& parts) : parts_(parts) {}

  // The socket must be open.
  void Run(ConnectionId id, const CommandGroup& group);

  // What the gate says now to a command that subscribes.
  Verdict AskGate(ConnectionId id, const PreparedCommand& prepared) const;
  // Whether a command that publishes needs nothing now but a subscription that the socket could
  // have, and the moderator's consent.
  bool IsReadyForReview(ConnectionId id, const PreparedCommand& prepared) const;

 private:
  // The group that is running.
  struct Context {
    ConnectionId id;
    const CommandGroup& group;
    AfterReply after_reply;
    size_t members_listed = 0;
  };

  // Whether the user may have lost the topic by a cut-off that this broker has not heard of.
  bool IsInDoubt(const Topic& topic) const;
  Verdict RunOne(Context& context, const PreparedCommand& prepared, v1::Result& result);
  Verdict Subscribe(Context& context, const PreparedCommand& prepared);
  Verdict Publish(Context& context, const PreparedCommand& prepared, v1::Result& result);
  // Fills in `draft` if the publication passes all but the subscription and the moderator.
  Verdict CheckPublication(ConnectionId id, const PreparedCommand& prepared, Draft& draft,
                           v1::Result& result) const;
  Verdict ApplyReview(const Review* review, Draft& draft, v1::Result& result) const;
  Verdict Members(Context& context, const PreparedCommand& prepared, v1::Result& result);
  void Refuse(Context& context, const PreparedCommand& prepared, Verdict verdict,
              v1::Result& result);

  Parts parts_;
  Audit refused_{"refused"};
};

}  // namespace belfry
