#pragma once

#include "coordinator/records/move_record.hpp"
#include "poolshift/cutover/claim.hpp"

namespace poolshift {

/// Returns the move's claim, of whichever attempt: a record from a backup may not know the last.
/// Anyone who may write to the source's pool can write a claim, so this throws `bad-record` if the
/// claim names other images than the journal does.
std::optional<StoredClaim> claim_of(Storage& storage, const MoveRecord& move);

Error cutover_not_ended(const std::string& move);
/// Throws unless the overlay may be removed. `vouched_for` says that whoever ended the cutover has
/// dealt with the overlay's writes. Otherwise they must all be found in the source.
void require_spent(Storage& storage, const MoveRecord& move, const std::optional<Claim>& claim,
                   bool vouched_for);

}  // namespace poolshift
