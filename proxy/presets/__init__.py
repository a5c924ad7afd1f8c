"""Named lists of ignores, masks and renames, kept as data files."""
