#pragma once

// A placeholder is the empty image that a move adopts: see `Route::placeholder`.

#include "coordinator/records/move_record.hpp"
#include "poolshift/model/storage/storage.hpp"

namespace poolshift {

/// Returns whether removing this image would lose nothing.
bool is_empty(ImageReader& storage, const ImageRef& image);
/// Throws `name-taken` unless the image is empty.
void require_empty(ImageReader& storage, const ImageRef& image, const ImageSpec& name);
/// Gives the placeholder its name back, unless another image has taken the name.
void return_placeholder(Storage& storage, const MoveRecord& move);

}  // namespace poolshift
