"""The values that a mask holds."""

BACKGROUND = 0
FOREGROUND = 1
SHADOW = 2
NOT_ANALYSED = 255
