#pragma once

// A journal moves to another pool in three steps, and only a pool without a signpost can be led.
//
// 1. The leader copies it into the new pool, behind a signpost.
// 2. It puts the same signpost into the old pool. This one write moves the journal.
// 3. Whoever finds the signpost in both pools takes it out of the new one.

#include <functional>
#include <memory>

#include "poolshift/model/image.hpp"
#include "poolshift/model/store.hpp"

namespace poolshift {

using OpenStore = std::function<std::shared_ptr<Store>(const PoolSpec&)>;

/// Follows any signposts from `pool`, which it sets to where the journal is now.
std::shared_ptr<Store> find_journal(const OpenStore& open, PoolSpec& pool);
/// Returns whether the store has only a journal that has left, or has not arrived.
bool has_signpost(Store& store);

}  // namespace poolshift
