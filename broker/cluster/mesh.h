#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "belfry/v1/peer.pb.h"
#include "common/rpc/item_queue.h"

namespace belfry {

// Random for each start of a broker.
using BrokerId = uint64_t;

// A session with each other broker, over a network that may lose any message. Within a session,
// each lane's items arrive in order and none is skipped. mesh.cc opens with the rules. It has no
// sockets or threads.
class Mesh {
 public:
  // Control items are handled as they arrive. Events wait until the bus has room for them.
  enum class Lane : uint8_t { kControl, kEvents };

  // Its callbacks may send.
  class Listener {
   public:
    virtual ~Listener() = default;
    virtual void OnOpened(BrokerId peer) = 0;
    // What the peer has said in the session no longer holds.
    virtual void OnClosed(BrokerId peer) = 0;
    virtual void OnItem(BrokerId peer, v1::PeerItem& item) = 0;
    // HandleEvents may have work.
    virtual void OnEventsWaiting() = 0;
    // Some peer's events may have been lost, and no new session is in sight.
    virtual void OnMissed() = 0;
  };

  struct Network {
    std::function<void(BrokerId to, std::string envelope)> send;
    std::function<size_t()> max_bytes;
  };

  static constexpr std::chrono::milliseconds kTick{100};
  static constexpr int kSilentTicks = 20;

  Mesh(BrokerId self, Network network, Listener& listener, Scheduler& scheduler)
      : self_(self), network_(std::move(network)), listener_(listener), scheduler_(scheduler) {}

  // The brokers that hold a lease now.
  void SetLeased(const std::vector<BrokerId>& brokers);
  // Forgets, without a notice, those that have neither a lease nor been heard.
  void ForgetStrangers();
  // A broker that somebody has named.
  void Meet(BrokerId broker);
  void Receive(const std::string& envelope);
  // Call every kTick.
  void Tick();

  // These do nothing unless the session is open.
  void Send(BrokerId to, Lane lane, const v1::PeerItem& item);
  // For an item that ItemQueue::Encode has made.
  void Send(BrokerId to, Lane lane, std::string_view encoded);

  // Gives the listener some of one peer's events, while `may_go_on`. False if more are waiting.
  bool HandleEvents(absl::FunctionRef<bool()> may_go_on);

  // The peer knows all that this broker wants, and what was missed before has been announced.
  void MarkWhole(BrokerId peer);
  // For a broker that is stopping and has lost nothing. It sends nothing afterwards.
  void SayFarewell();

  // Every peer that has not said farewell, and those of them with an open session.
  std::vector<BrokerId> Peers() const;
  std::vector<BrokerId> OpenPeers() const;
  // Whether every peer is whole.
  bool whole() const { return unwhole_ == 0; }
  // Whether it is worth waiting for.
  bool Lively(BrokerId peer) const;
  // Whether publishers should wait.
  bool congested() const { return congested_; }
  // Whether a lively peer has yet to be sent something.
  bool sending() const;
  // When any peer was last heard.
  Time last_heard() const { return last_heard_; }
  uint64_t losses() const { return losses_; }

 private:
  struct LaneState {
    ItemQueue queue;
    uint64_t sent = 0;      // These four are in bytes.
    uint64_t credited = 0;  // Of those sent.
    uint64_t finished = 0;  // Of those received.
    uint64_t reported = 0;  // Of those finished.
  };
  struct Arrival {
    v1::PeerBatch batch;
    size_t bytes = 0;
    int next = 0;
  };
  struct Session {
    uint64_t epoch = 0;
    bool heard = false;
    bool open = false;
    bool whole = false;
    bool farewell = false;
    uint64_t parts_sent = 0;
    uint64_t parts_received = 0;
    std::array<LaneState, 2> lanes;
    std::string pieces;  // Of a batch that is arriving.
    std::deque<Arrival> arrivals;
  };
  struct Peer {
    Session session;
    bool leased = false;
    int silent_ticks = 0;
    int unwhole_ticks = 0;
  };

  Peer& Find(BrokerId id);
  void Restart(BrokerId id, Peer& peer, uint64_t epoch, std::string_view why);
  void Close(BrokerId id, Session& session);
  void ReceivePart(BrokerId id, Peer& peer, v1::Envelope& envelope);
  // Returns false if the peer is to be forgotten.
  bool Tick(BrokerId id, Peer& peer);
  void FlushSoon();
  void Flush(BrokerId id, Session& session);
  void Post(BrokerId id, Session& session, v1::Envelope envelope);
  void Review();

  const BrokerId self_;
  Network network_;
  Listener& listener_;
  Scheduler& scheduler_;
  std::map<BrokerId, Peer> peers_;
  uint64_t last_epoch_ = 0;  // The highest in any session.
  BrokerId last_served_ = 0;
  Time last_heard_ = scheduler_.now().steady;
  std::string scratch_;
  uint64_t ticks_ = 0;
  uint64_t losses_ = 0;
  size_t unwhole_ = 0;
  bool congested_ = false;
  bool flush_due_ = false;
};

}  // namespace belfry
