"""Opening OUT: queries, datasets and pictures."""
