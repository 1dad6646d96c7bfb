#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "common/net/http_server.h"

// The server's side of the WebSocket opening handshake (RFC 6455, section 4.2).

namespace belfry {

// Returns the error response for `request`, or nothing if it is a valid upgrade.
std::optional<HttpResponse> HandshakeFault(const HttpRequest& request);

// Returns the first subprotocol in `request` that starts with `prefix`, or an empty string.
std::string FindSubprotocol(const HttpRequest& request, std::string_view prefix);

// Returns the bytes of the 101 response to a valid upgrade. `subprotocol` may be empty.
std::string HandshakeResponse(const HttpRequest& request, std::string_view subprotocol);

}  // namespace belfry
