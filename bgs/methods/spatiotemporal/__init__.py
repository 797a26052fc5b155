"""Models of each pixel's space and time derivatives, which find unusual motion (Pless et al. 2003)."""
