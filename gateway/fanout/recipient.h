#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "gateway/fanout/frame_encoder.h"

namespace belfry {

// A client's connection, as Fanout sees it. The virtual methods are called only inside
// Fanout::Flush, and must not call back into the Fanout.
class Recipient {
 public:
  // Returns whether there is room for this turn's frames, which total `bytes` and include events.
  virtual bool Admit(size_t bytes) = 0;
  // Sends all of the turn's frames, after Admit has agreed.
  virtual void Deliver(std::string_view frames) = 0;
  // Sends the turn's frames other than events, if the turn has no events or Admit refused them.
  virtual void DeliverReserved(std::string_view frames) = 0;
  // Reports that events on `topic` were dropped because Admit refused them.
  virtual void OnDropped(std::string_view topic) = 0;

 protected:
  // `encoder` writes this recipient's frames. A guest gets no presence events.
  Recipient(FrameEncoder& encoder, bool guest) : encoder_(encoder), guest_(guest) {}
  ~Recipient() = default;

 private:
  friend class Fanout;

  FrameEncoder& encoder_;
  bool guest_;

  // Fanout's notes on the current turn. They are kept here to save a lookup for each recipient.
  bool pending_ = false;     // Whether the recipient is in Fanout::pending_.
  uint32_t last_range_ = 0;  // One more than the index of its newest FrameRange, or 0 for none.
  uint32_t runs_ = 0;        // The number of runs that it has a part in.
  uint32_t load_ = 0;        // The bytes of events that have been charged to it.
};

}  // namespace belfry
