#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "belfry/v1/peer.pb.h"
#include "broker/cluster/broker_id.h"
#include "broker/cluster/transport/transport.h"
#include "common/base/clock.h"
#include "common/rpc/item_queue.h"

namespace belfry {

// A session has two lanes. Control items are handled as they arrive. Events wait until the
// receiving broker has room for them.
enum class PeerLane : uint8_t { kControl, kEvents };

// Hears what happens in the mesh. Its methods may send.
class MeshObserver {
 public:
  virtual ~MeshObserver() = default;

  virtual void OnOpened(BrokerId peer) = 0;
  // What the peer has said in the session no longer holds.
  virtual void OnClosed(BrokerId peer) = 0;
  virtual void OnItem(BrokerId peer, v1::PeerItem& item) = 0;
  // Mesh::HandleEvents may have work to do.
  virtual void OnEventsWaiting() = 0;
  // Some peer's events may have been lost, and no new session with it is in sight.
  virtual void OnMissed() = 0;
};

// Keeps a session with each other broker, over a transport that may lose any message. Within a
// session, each lane's items arrive in order and none is skipped.
//
// A session is open once each side has heard the other. It is synced once the peer also knows all
// of this broker's interests. mesh.cc opens with the rules. The mesh has no sockets or threads.
class Mesh {
 public:
  Mesh(BrokerId self, Transport& transport, Scheduler& scheduler)
      : self_(self), transport_(transport), tuning_(transport.tuning()), scheduler_(scheduler) {}

  // Call this before Receive or Tick.
  void SetObserver(MeshObserver& observer) { observer_ = &observer; }

  // Tells the mesh which brokers hold a lease now.
  void SetLeased(const std::vector<BrokerId>& brokers);
  // Forgets, without announcing a gap, the peers that have no lease and have not been heard.
  void ForgetUnheardPeers();
  // Starts a session with a broker that a peer has named.
  void AddPeer(BrokerId broker);
  // Takes a message from the transport.
  void Receive(const std::string& envelope);
  // Call this once every tuning().tick.
  void Tick();

  // Both forms drop the item unless the session is open.
  void Send(BrokerId to, PeerLane lane, const v1::PeerItem& item);
  // `encoded` comes from ItemQueue::Encode.
  void Send(BrokerId to, PeerLane lane, std::string_view encoded);

  // Gives the observer some of one peer's events, while `may_go_on` allows. Returns false if more
  // events are waiting.
  bool HandleEvents(absl::FunctionRef<bool()> may_go_on);

  // Call this once the peer has confirmed all of this broker's interests, and a gap has been
  // announced for any events that were missed before.
  void MarkSynced(BrokerId peer);
  // Ends every session so that the peers need announce no gap. Nothing is sent afterwards.
  void Leave();

  // Every peer that has not left.
  std::vector<BrokerId> KnownPeers() const;
  // The known peers whose session is open.
  std::vector<BrokerId> OpenPeers() const;
  // Whether the session with every peer is synced.
  bool synced() const { return unsynced_ == 0; }
  // Whether the peer's session is open and it has been heard lately, so that it is worth a wait.
  bool IsResponsive(BrokerId peer) const;
  // Whether publishers should wait, because a responsive peer's window is full.
  bool congested() const { return congested_; }
  // Whether a responsive peer has yet to be sent some event.
  bool has_unsent_events() const;
  // Whether there are peers, and one has been heard within a session's timeout.
  bool hears_peers() const;
  // How many open sessions have ended in a fault.
  uint64_t losses() const { return losses_; }

  BrokerId self() const { return self_; }
  const TransportTuning& tuning() const { return tuning_; }

 private:
  // The counts are in bytes, since the session began.
  struct LaneState {
    ItemQueue queue;
    uint64_t sent = 0;
    uint64_t credited = 0;  // The peer has finished with this much of what was sent.
    uint64_t finished = 0;  // This broker has finished with this much of what it received.
    uint64_t reported = 0;  // The peer has been told of this much of `finished`.
  };
  struct ReceivedBatch {
    v1::PeerBatch batch;
    size_t bytes = 0;
    int next = 0;  // The first item that has not been handled.
  };
  struct PeerSession {
    uint64_t epoch = 0;
    bool heard = false;
    bool open = false;
    bool synced = false;
    bool left = false;  // The peer has stopped. Its last events may still be in `arrivals`.
    uint64_t parts_sent = 0;
    uint64_t parts_received = 0;
    std::array<LaneState, 2> lanes;
    std::string pieces;                  // The start of a batch whose end has yet to arrive.
    std::deque<ReceivedBatch> arrivals;  // Events that wait for HandleEvents.
  };
  struct PeerState {
    PeerSession session;
    bool leased = false;
    int silent_ticks = 0;
    int unsynced_ticks = 0;
  };

  PeerState& FindOrAdd(BrokerId id);
  void Restart(BrokerId id, PeerState& peer, uint64_t epoch, std::string_view why);
  void Close(BrokerId id, PeerSession& session);
  void ReceivePart(BrokerId id, PeerState& peer, v1::Envelope& envelope);
  // Returns false if the peer is to be forgotten.
  bool Tick(BrokerId id, PeerState& peer);
  void FlushSoon();
  void Flush(BrokerId id, PeerSession& session);
  void SendEnvelope(BrokerId id, PeerSession& session, v1::Envelope envelope);
  bool FillsWindow(const LaneState& lane) const;
  // Computes `unsynced_` and `congested_` afresh.
  void Recount();

  const BrokerId self_;
  Transport& transport_;
  const TransportTuning tuning_;
  Scheduler& scheduler_;
  MeshObserver* observer_ = nullptr;
  std::map<BrokerId, PeerState> peers_;
  uint64_t last_epoch_ = 0;   // The highest epoch of any session.
  BrokerId last_served_ = 0;  // HandleEvents takes the peers in turn.
  Time last_heard_ = scheduler_.now().steady;
  std::string scratch_;
  uint64_t ticks_ = 0;
  uint64_t losses_ = 0;
  size_t unsynced_ = 0;
  bool congested_ = false;
  bool flush_due_ = false;
};

}  // namespace belfry
