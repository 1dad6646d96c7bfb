#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "belfry/v1/peer.pb.h"
#include "broker/bus/draft.h"
#include "common/clock.h"

namespace belfry {

class Transaction;

// The numbers that some removals were given in the log that joined brokers share.
struct LogRange {
  uint64_t first = 0;
  uint64_t last = 0;
};

// All that the bus knows of other brokers. This class is the answer for a broker without a
// database, and ClusterMember overrides it. Local delivery never goes through it.
//
// Every callback is called once, on the bus's thread, and perhaps before the call returns.
class Replicator {
 public:
  using Done = std::function<void(const absl::Status&)>;
  // Keeps something in force until its last copy is dropped.
  using Hold = std::shared_ptr<void>;
  enum class Use : uint8_t { kSocket, kWatcher };

  // What the other brokers have said. If `partial`, some of them have not.
  struct Replies {
    std::vector<v1::Reply> replies;
    bool partial = false;
  };
  using OnReplies = std::function<void(Replies)>;

  virtual ~Replicator() = default;

  // 0 for a broker that works alone.
  virtual uint64_t id() const { return 0; }
  bool joined() const { return id() != 0; }
  // Whether this is the broker that does the work which only one may do.
  virtual bool leads() const { return true; }
  // Unavailable while this broker must take no publication. For any thread.
  virtual absl::Status Readiness() const { return absl::OkStatus(); }
  // As in ProbeResponse.
  virtual uint32_t trouble() const { return 0; }
  virtual void TellLinked(const v1::GatewayHello&) {}

  // What this broker wants.

  // Once `ready` is called, and while the hold lasts, what other brokers publish on `topics` either
  // arrives or is followed by a gap.
  virtual void Want(const std::vector<Topic>& /*topics*/, Use,
                    const std::function<void(Hold)>& ready) {
    ready(nullptr);
  }
  // A socket's own hold on a topic, taken while one from Want lasts.
  virtual void Retain(const Topic&) {}
  virtual void Release(const Topic&) {}
  // How many of the topics that have subscribers here no broker before this one also has.
  struct TopicCount {
    uint32_t topics;
    bool estimated;
  };
  virtual std::optional<TopicCount> CountOwnTopics() const { return std::nullopt; }

  // What the others want. Each gets these in the order of the calls.

  struct Demand {
    bool wanted = false;   // True also if that is not known.
    uint32_t brokers = 0;  // Those that seem to have a socket for it.
  };
  virtual Demand DemandFor(const Topic&) const { return {}; }
  // Whether publishers must wait for another broker.
  virtual bool congested() const { return false; }
  // Whether a broker that is listening has yet to be sent something.
  virtual bool sending() const { return false; }
  // `report`, if set, gets the others' delivery reports within `patience`.
  virtual void Forward(Draft&, Duration /*patience*/, const OnReplies& report) {
    if (report) report({});
  }
  virtual void TellMemberChange(const Topic&, const v1::MemberChange&) {}
  // For members that are about to come without events.
  virtual void TellMembers(const std::string& /*topic*/) {}

  // The user has, or no longer has, all the work on this broker's links that one user may have.
  virtual void TellThrottled(const std::string& /*user*/, bool /*throttled*/) {}
  virtual bool ThrottledElsewhere(std::string_view /*user*/) const { return false; }

  // Questions.

  virtual void Ask(const v1::Query&, const OnReplies& done) { done({}); }
  // If another broker minted `ticket`, this one has it while the hold lasts.
  virtual void BorrowTicket(const std::string& /*ticket*/,
                            const std::function<void(const absl::StatusOr<Hold>&)>& done) {
    done(Hold());
  }

  // Changes of access, which the caller applies to this broker itself.

  // On the transaction's thread, as its last write.
  // It fails the transaction if another broker has taken this one's place.
  virtual LogRange Log(Transaction&, const v1::Removal&) const { return {}; }
  // After the commit. Succeeds once each other broker has applied them, or has lost its lease.
  virtual void Await(LogRange, const Done& done) { done(absl::OkStatus()); }
  // Logs `removals` in a transaction of their own, and awaits them.
  virtual void Spread(const std::vector<v1::Removal>& /*removals*/, const Done& done) {
    done(absl::OkStatus());
  }
  // For a change that only adds access, which nobody need wait for.
  virtual void TellGranted() {}
};

}  // namespace belfry
