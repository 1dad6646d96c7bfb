#pragma once

#include <xxhash.h>
#include <cstdint>
#include <string_view>

#include "absl/hash/hash.h"

namespace belfry {

// Something stored that a permission depends on, such as "this resource has that parent and owner"
// or "this grant exists". The key says which thing it is about, and the version what is true of it.
//
// A change is announced as the fact that now holds, and affects the permissions that depend on
// another version of it. So it needs no knowledge of what held before, and announcing it twice is
// harmless.
//
// Both parts are hashes, the same on every broker and in every release. Two facts that share a key
// cause a needless check and nothing worse.
struct Fact {
  uint64_t key;
  uint64_t version = 1;  // Odd while the thing exists.

  // The announcement that the thing is gone, which affects every version of it.
  Fact Gone() const { return {key, 0}; }

  static Fact Resource(std::string_view resource, std::string_view parent = {},
                       std::string_view owner = {}) {
    return {Key('r', resource), Key(0, parent, owner) | 1};
  }
  static Fact Grant(std::string_view resource, std::string_view subject) {
    return {Key('g', resource, subject)};
  }
  static Fact Member(std::string_view group, std::string_view member) {
    return {Key('m', group, member)};
  }

  // For Recheck, where an empty name stands for all. Every permission depends on the four scopes
  // that contain it: its user or all users, with its resource or all resources.
  static Fact Scope(std::string_view user, std::string_view resource) {
    return {Key('s', user, resource)};
  }

  // A permission that is about to expire depends on there being no path that lasts longer. Any
  // change of access may make one.
  static Fact NoLaterExpiry() { return {Key('x', {})}; }

 private:
  static uint64_t Key(char kind, std::string_view first, std::string_view second = {}) {
    const uint64_t seed = XXH3_64bits_withSeed(first.data(), first.size(), kind);
    return XXH3_64bits_withSeed(second.data(), second.size(), seed);
  }
};

}  // namespace belfry
