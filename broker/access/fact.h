#pragma once

#include <xxhash.h>
#include <cstdint>
#include <string_view>

#include "absl/hash/hash.h"
#include "common/base/text.h"

namespace belfry {

// Something that a permission rests on. A change is announced as the fact that now stands, and
// affects the permissions that rest on another version of it. It therefore needs no knowledge of
// what stood before, and announcing it twice is harmless.
//
// Both parts are hashes, the same on every broker and in every release. Two facts that share a key
// cause a needless check and nothing worse.
struct Fact {
  uint64_t key;
  uint64_t version = 1;  // Odd while the fact stands.

  // The announcement that no version of it stands.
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

  // Every permission rests on the four scopes that contain it. Empty stands for all.
  static Fact Scope(std::string_view user, std::string_view resource) {
    return {Key('s', user, resource)};
  }

  // A permission that is about to expire rests on there being no longer one. Any change ends that.
  static Fact NothingLonger() { return {Key('x', {})}; }

 private:
  static uint64_t Key(char kind, std::string_view first, std::string_view second = {}) {
    const uint64_t seed = XXH3_64bits_withSeed(first.data(), first.size(), kind);
    return XXH3_64bits_withSeed(second.data(), second.size(), seed);
  }
};

}  // namespace belfry
