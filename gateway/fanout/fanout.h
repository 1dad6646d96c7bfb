#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "belfry/v1/link.pb.h"
#include "common/base/text.h"
#include "gateway/fanout/frames.h"
#include "gateway/fanout/merger.h"

namespace belfry {

// A socket, as fan-out sees it. These are called only inside Fanout::Flush, and must not call
// back into the Fanout.
class Recipient {
 public:
  // Whether there is room for this turn's `bytes`, which include events.
  virtual bool Admit(size_t bytes) = 0;
  // All of the turn's frames, after Admit agreed.
  virtual void Deliver(std::string_view frames) = 0;
  // The turn's frames other than events, if it has no events or Admit refused them.
  virtual void DeliverReserved(std::string_view frames) = 0;
  // Events on `topic` were dropped.
  virtual void Missed(std::string_view topic) = 0;

 protected:
  explicit Recipient(bool guest) : guest_(guest) {}
  ~Recipient() = default;

 private:
  friend class Fanout;

  bool guest_;
  // Its part in the current turn.
  bool listed_ = false;
  uint32_t last_share_ = 0;  // One more than the index, so that 0 is none.
  uint32_t runs_ = 0;
  uint32_t load_ = 0;
};

// One worker's subscribers, and the frames of its current turn.
//
// Calls take effect in the order made, and Flush ends the turn. Until then each topic's frames
// collect in one run, and a recipient is owed shares of runs. Usually it is owed one, which goes
// out as it lies, so the cost is per recipient and not per event. Several shares are merged by
// position, and only that recipient pays.
//
// A recipient must have left every topic, and a Flush must have followed, before it is destroyed.
class Fanout {
 public:
  explicit Fanout(size_t mailbox_bytes) : slice_bytes_(mailbox_bytes / 8) {}

  void Join(Recipient& recipient, std::string_view topic);
  void Leave(Recipient& recipient, std::string_view topic);

  std::vector<Recipient*> HoldersOf(std::string_view topic, bool with_guests) const;

  // Offers `publication` to the members of `topic`, except `excluded`. The next Flush adds what
  // became of it to `receipt`. Either may be null.
  void Publish(const v1::Publication& publication, std::string_view topic, Recipient* excluded,
               v1::Receipt* receipt = nullptr);
  // A text frame for one recipient, which is never dropped.
  void Send(Recipient& recipient, std::string_view json);

  // Whether the turn should end. If it does, nobody is owed more events than a quarter of a
  // mailbox, give or take the last frame.
  bool full() const { return full_; }
  bool empty() const { return runs_.empty() && listed_.empty(); }

  void Flush();

  struct Counts {
    uint64_t deliveries = 0;
    uint64_t drops = 0;
    uint64_t gaps = 0;
  };
  void CountGap() { ++counts_.gaps; }
  // Since the last call.
  Counts TakeCounts() { return std::exchange(counts_, {}); }

 private:
  struct Run;

  struct Audience {
    // With each member, the first frame of the current run that it has no share of yet.
    absl::flat_hash_map<Recipient*, uint32_t> members;
    Run* run = nullptr;
  };
  using Topics = StableStringMap<Audience>;

  struct Run {
    struct Frame {
      uint32_t position;  // In the turn.
      uint32_t start;     // In `bytes`.
    };

    Topics::value_type* topic = nullptr;  // Null once its last member has left.
    std::string bytes;
    absl::InlinedVector<Frame, 8> frames;
    std::vector<std::pair<uint32_t, v1::Receipt*>> receipts;  // By frame, in order.
    size_t charged = 0;  // The bytes already added to its members' load.

    uint32_t count() const { return frames.size(); }
    std::string_view Between(uint32_t first, uint32_t end) const;
  };

  struct Share {
    const Run* run;
    uint32_t first;
    uint32_t end;
    uint32_t previous;  // The same recipient's, in the form of Recipient::last_share_.

    std::string_view bytes() const { return run->Between(first, end); }
  };

  Topics& TopicsFor(const Recipient& recipient) {
    return recipient.guest_ ? guest_topics_ : topics_;
  }
  void Offer(Topics& topics, const v1::Publication& publication, std::string_view topic,
             Recipient* excluded, v1::Receipt* receipt);
  static void Count(const Share& share, bool sent);
  void StartFrame(Run& run);
  void List(Recipient& recipient);
  void Enlist(Recipient& recipient);
  void Owe(Recipient& recipient, const Run& run, uint32_t first, uint32_t end);
  void Charge(Recipient& recipient, size_t bytes);
  void EndSlice();
  void Serve(Recipient& recipient);
  std::string_view MergeOwed();

  size_t slice_bytes_;
  Topics topics_;
  Topics guest_topics_;  // Apart, so that their runs can leave presence out.
  EventFramer framer_;
  Counts counts_;

  // The current turn.
  std::deque<Run> runs_;
  Run direct_;  // The frames from Send.
  std::vector<Share> shares_;
  std::vector<Recipient*> listed_;
  uint32_t position_ = 0;
  uint32_t most_runs_ = 0;  // That any recipient has a part in.
  size_t turn_bytes_ = 0;
  bool full_ = false;

  // The current slice: the bytes that are in nobody's load yet.
  std::vector<Run*> grown_;
  size_t slice_used_ = 0;
  size_t most_growth_ = 0;  // Of any run.

  // The recipient being served.
  std::vector<Share> owed_;
  Merger merger_;
};

}  // namespace belfry
