"""What bgs writes: results, tiles, models and checkpoints."""
