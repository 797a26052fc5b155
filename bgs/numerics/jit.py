"""The Numba options that every kernel uses."""

from typing import Any

import numba

# No reassociation or contraction: a pixel must round alike in a loop's vector body and in its scalar tail,
# or masks would depend on the tiling. The cache misses changes to callees in other files, so a kernel
# and its helpers share a file.
kernel: Any = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"nnan", "nsz"})
inline: Any = numba.njit(inline="always", error_model="numpy", fastmath={"nnan", "nsz"})
# Sums vectorise only if they may be reordered. That is safe for a whole frame, which is always cut alike.
reordering: Any = numba.njit(cache=True, nogil=True, fastmath={"reassoc", "contract", "nsz"})
