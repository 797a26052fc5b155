"""Cameras that pan, tilt, zoom or roll: frames are warped onto mosaics, and compared there as usual."""
