"""Finding footage and decoding it into timed pictures."""
