"""Methods and robust PCA on arrays that the caller already holds."""
