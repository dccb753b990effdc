#pragma once

// An undo is a move whose copy begins as the source that an earlier move retired.

#include "coordinator/records/batch.hpp"
#include "coordinator/records/retired.hpp"
#include "poolshift/model/storage/readers.hpp"

namespace poolshift {

/// The request that takes a complete move back, with the options of `how`.
MoveRequest undo_request(MoveRequest how, const BatchEntry& done, const RetiredIndex& retired);

/// Throws if the move or batch `id`, which was `done`, changed records that this undo would not.
void refuse_handed_over(const std::string& id, const MoveRequest& done, const MoveRequest& undo);

// Each of these throws `cannot-undo`, with an ordinary move as its remedy.

/// The record of the source, if the request leads back to it.
Retired undone_by(const MoveRequest& request, const RetiredIndex& retired);
/// The source, if it is in the trash as poolshift left it, and can take the volume's changes.
ImageInfo reusable(const Retired& undone, const MoveRequest& request, const ImageRef& volume,
                   const ImageInfo& present, ImageReader& storage);
Problem cannot_undo(const MoveRequest& request, std::string_view why,
                    const std::string& data_pool = {});

}  // namespace poolshift
