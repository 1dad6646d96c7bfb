#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "belfry/v1/link.pb.h"

// Parses the JSON-RPC 2.0 messages that clients send, and writes replies and notifications.

namespace belfry {

struct RpcParam {
  std::string_view name;
  // The value as the client wrote it.
  std::string_view json;
  // The unescaped value, if it is a string that contains no half of a surrogate pair.
  std::optional<std::string_view> text;
};

struct RpcRequest {
  // The id as the client wrote it. It is empty if the client wants no reply.
  std::string_view id;
  std::string_view method;
  std::vector<RpcParam> params;
  // If this is not empty, it says why the JSON value is not a valid request.
  std::string_view flaw;

  // Returns the parameter called `name`, or null. If a name is repeated, the last one counts, as in
  // JavaScript.
  const RpcParam* Param(std::string_view name) const;
  // Returns the value of the parameter called `name`, if that is a string.
  std::optional<std::string_view> Text(std::string_view name) const;
};

struct RpcMessage {
  bool batch = false;
  std::vector<RpcRequest> requests;
};

class RpcParser {
 public:
  RpcParser();
  ~RpcParser();

  // Parses one message, and fails if it is not JSON. The views in the result are valid until the
  // next call.
  //
  // JSON that CheckJson refuses, for example for its depth, is still parsed if it holds a request,
  // so that the request can be answered by its id. Only the grammar of a parameter's `json` is
  // therefore guaranteed.
  absl::StatusOr<RpcMessage> Parse(std::string_view text);

 private:
  struct ParserState;
  std::unique_ptr<ParserState> state_;
};

struct RpcError {
  int code;
  std::string_view message;
};

inline constexpr RpcError kParseError{-32700, "parse_error"};
inline constexpr RpcError kInvalidRequest{-32600, "invalid_request"};
inline constexpr RpcError kMethodNotFound{-32601, "method_not_found"};
inline constexpr RpcError kInvalidParams{-32602, "invalid_params"};
inline constexpr RpcError kUnavailable{-32603, "unavailable"};
inline constexpr RpcError kNoRead{-32001, "no_read"};
inline constexpr RpcError kTopicForbidden{-32004, "topic_forbidden"};
inline constexpr RpcError kSubLimit{-32005, "sub_limit"};
inline constexpr RpcError kRateLimited{-32006, "rate_limited"};
inline constexpr RpcError kNoEdit{-32007, "no_edit"};
inline constexpr RpcError kHubLimit{-32008, "hub_limit"};
inline constexpr RpcError kTopicTooLong{-32009, "topic_too_long"};
inline constexpr RpcError kMessageTooLarge{-32010, "message_too_large"};
inline constexpr RpcError kRejected{-32011, "rejected"};

// Returns the error that a client gets when the broker refuses its request.
RpcError ErrorFor(v1::Refusal refusal);

// The contents of an error's `data` member.
struct RpcErrorData {
  std::optional<std::string_view> topic;
  std::string_view detail;  // A sentence for the developer, where the code alone would not do.
};

// These return the reply to the request with `id`, or an empty string if `id` is empty.
std::string ResultReply(std::string_view id, std::string_view result_json);
std::string ErrorReply(std::string_view id, RpcError error, RpcErrorData data = {});

// Returns a notification about a topic. `method` is rt.gap or rt.revoked.
std::string TopicNotice(std::string_view method, std::string_view topic, std::string_view reason);

}  // namespace belfry
