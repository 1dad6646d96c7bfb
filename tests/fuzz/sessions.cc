// What clients send, and what gateways and brokers send each other.

#include "absl/strings/str_split.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/rig.h"

namespace belfry::fuzz {
namespace {

void EnterRooms(Rig& rig) {
  for (const int who : {0, 1}) {
    rig.Text(who, R"([{"jsonrpc":"2.0","method":"rt.subscribe","params":{"topic":"room:a"}},
                      {"jsonrpc":"2.0","method":"rt.subscribe","params":{"topic":"doc:a"}}])");
    rig.Act('y');
  }
}

}  // namespace

// A line is one of Rig's actions, or a socket's digit and its message.
void SessionText(std::string_view input) {
  Rig rig;
  for (const absl::string_view line : absl::StrSplit(Absl(input), '\n', absl::SkipEmpty())) {
    line.size() == 1 ? rig.Act(line[0]) : rig.Text(line[0] & 1, Std(line.substr(1)));
  }
}

void BinaryFrames(std::string_view input) {
  Rig rig;
  EnterRooms(rig);
  for (const absl::string_view frame : absl::StrSplit(Absl(input), "\n\n"))
    rig.Binary(0, Std(frame));
}

// Parts are read as a message in either direction, or are an action.
void LinkMessages(std::string_view input) {
  Rig rig;
  EnterRooms(rig);
  for (const absl::string_view part : absl::StrSplit(Absl(input), "||", absl::SkipEmpty())) {
    const std::string bytes(part.substr(1));
    if (bytes.empty()) {
      rig.Act(part[0]);
    } else if (v1::ConnectRequest up; part[0] == 'U' && up.ParseFromString(bytes)) {
      rig.ToBroker(up);
    } else if (v1::ConnectResponse down; down.ParseFromString(bytes)) {
      rig.ToGateway(down);
    }
  }
}

}  // namespace belfry::fuzz
