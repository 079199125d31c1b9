"""The one reader of files, for `replay`, `feed` and `audit`. Start at `reader.open_feed`."""
