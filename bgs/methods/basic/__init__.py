"""One background image, or one Gaussian, for each pixel."""
