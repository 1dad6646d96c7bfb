#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "belfry/v1/peer.pb.h"
#include "broker/cluster/broker_id.h"

namespace belfry {

// Questions and notices between this broker and the other brokers of its cluster, its peers. Events
// do not pass here, but through Routing.
//
// This base class serves a broker that has no peers. It belongs to the broker's loop. Each callback
// for an answer is called once, perhaps before the call that took it returns.
class Peers {
 public:
  struct Replies {
    std::vector<v1::Reply> replies;
    bool partial = false;  // Some peer that should have replied has not.
  };
  using OnReplies = std::function<void(Replies)>;

  virtual ~Peers() = default;

  // This broker's id, or 0 if it is not configured to have peers.
  virtual BrokerId self() const { return 0; }
  bool joined() const { return self() != 0; }
  // Every peer that this broker knows of, reachable or not.
  virtual std::vector<BrokerId> List() const { return {}; }

  // Asking. A peer that does not reply within 6 s makes the replies partial.

  virtual void AskAll(const v1::Query& /*query*/, const OnReplies& done) { done({}); }
  // The replies are partial at once if `peer` has stopped responding.
  virtual void Ask(BrokerId /*peer*/, const v1::Query& /*query*/, const OnReplies& done) {
    done({.partial = true});
  }

  // Notifying. A notice has no reply, and is dropped if there is no session with the peer.

  virtual void Notify(BrokerId /*peer*/, const v1::PeerItem& /*notice*/) {}
  virtual void NotifyAll(const v1::PeerItem& /*notice*/) {}

  // Listening. Call these before the loop starts.

  using Reply = std::function<void(v1::Reply)>;
  // `answer` must call its second argument once.
  virtual void OnQuery(const std::function<void(const v1::Query&, const Reply&)>& /*answer*/) {}
  // Each kind of notice has one handler. A notice that has none is ignored.
  virtual void OnNotice(v1::PeerItem::KindCase /*kind*/,
                        const std::function<void(BrokerId, const v1::PeerItem&)>& /*handle*/) {}
  // Adds a handler for the end of a session with a peer, which voids all that the peer has said.
  virtual void OnSessionEnd(const std::function<void(BrokerId)>& /*handle*/) {}
};

}  // namespace belfry
