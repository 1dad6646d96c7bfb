#include "gateway/websocket/handshake.h"

#include <fmt/format.h>
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <boost/beast/http/rfc7230.hpp>
#include <new>

#include "absl/strings/escaping.h"

namespace belfry {
namespace {

// Returns the first token that `wanted` accepts in any line of the header `name`, or an empty
// string.
std::string FindToken(const HttpRequest& request, http::field name, auto wanted) {
  for (auto [line, end] = request.equal_range(name); line != end; ++line) {
    for (const std::string_view token : http::token_list(line->value())) {
      if (wanted(token)) return std::string(token);
    }
  }
  return {};
}

bool HasToken(const HttpRequest& request, http::field name, std::string_view wanted) {
  const auto same = [&](std::string_view token) { return boost::beast::iequals(token, wanted); };
  return !FindToken(request, name, same).empty();
}

// Returns the value of Sec-WebSocket-Accept for a client's Sec-WebSocket-Key.
std::string AcceptValue(std::string_view key) {
  static const EVP_MD* const algorithm = EVP_MD_fetch(nullptr, "SHA1", nullptr);
  const std::string text = fmt::format("{}258EAFA5-E914-47DA-95CA-C5AB0DC85B11", key);
  std::string digest(SHA_DIGEST_LENGTH, '\0');
  if (EVP_Digest(text.data(), text.size(), reinterpret_cast<unsigned char*>(digest.data()), nullptr,
                 algorithm, nullptr) != 1) {
    throw std::bad_alloc();
  }
  return absl::Base64Escape(digest);
}

}  // namespace

std::optional<HttpResponse> HandshakeFault(const HttpRequest& request) {
  if (HasToken(request, http::field::connection, "upgrade") &&
      HasToken(request, http::field::upgrade, "websocket") &&
      request[http::field::sec_websocket_version] == "13") {
    constexpr size_t kKeyBytes = 24;
    if (request.method() == http::verb::get && request.version() == 11 &&
        request.count(http::field::host) > 0 &&
        request[http::field::sec_websocket_key].size() == kKeyBytes) {
      return std::nullopt;
    }
    return ErrorResponse(http::status::bad_request, "bad_handshake",
                         "an upgrade needs GET, HTTP/1.1, Host and a valid Sec-WebSocket-Key");
  }
  HttpResponse response =
      ErrorResponse(http::status::upgrade_required, "upgrade_required",
                    "this route takes WebSocket version 13; a proxy must pass Upgrade on");
  response.set(http::field::upgrade, "websocket");
  response.set(http::field::sec_websocket_version, "13");
  return response;
}

std::string FindSubprotocol(const HttpRequest& request, std::string_view prefix) {
  return FindToken(request, http::field::sec_websocket_protocol,
                   [&](std::string_view token) { return token.starts_with(prefix); });
}

std::string HandshakeResponse(const HttpRequest& request, std::string_view subprotocol) {
  std::string response = fmt::format(
      "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: upgrade\r\n"
      "Sec-WebSocket-Accept: {}\r\nServer: belfry\r\n",
      AcceptValue(request[http::field::sec_websocket_key]));
  if (!subprotocol.empty()) response += fmt::format("Sec-WebSocket-Protocol: {}\r\n", subprotocol);
  response += "\r\n";
  return response;
}

}  // namespace belfry
