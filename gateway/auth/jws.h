#pragma once

#include <array>
#include <boost/json/object.hpp>
#include <optional>
#include <string>
#include <string_view>

#include "absl/time/time.h"

namespace belfry {

// A JSON Web Signature in compact form, which has been parsed but not verified.
struct Jws {
  // Returns nothing unless `text` has three parts, of which the first two are JSON objects.
  static std::optional<Jws> Parse(std::string_view text);

  std::array<std::string, 3> parts;
  boost::json::object header;
  boost::json::object claims;
};

// Returns the member `name` if it is a string, and an empty string otherwise.
std::string_view StringMember(const boost::json::object& object, std::string_view name);
// Returns the member `name` if it is a number, read as seconds since 1970.
std::optional<absl::Time> TimeMember(const boost::json::object& object, std::string_view name);

}  // namespace belfry
