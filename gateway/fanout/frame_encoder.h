#pragma once

#include <string>
#include <string_view>

#include "belfry/v1/link.pb.h"

namespace belfry {

// Writes the frames of one client protocol. A frame is a self-contained string of bytes, so frames
// laid end to end can be sent as they are.
//
// Fanout encodes a publication once for all the recipients of a topic that have the same encoder
// object. A worker therefore has one encoder for each protocol, and uses it on its own thread only.
class FrameEncoder {
 public:
  // Appends the frame that delivers `publication` on `topic`.
  virtual void AppendEvent(std::string& out, const v1::Publication& publication,
                           std::string_view topic) = 0;

  // Appends the frame that carries `message`, such as a reply, to one recipient.
  virtual void AppendMessage(std::string& out, std::string_view message) = 0;

 protected:
  ~FrameEncoder() = default;
};

}  // namespace belfry
