"""The causes for which a change in the picture is not an event, as methods and the analysis name them."""

LIGHTING, SHAKE, FLASH, FAULT = "lighting", "shake", "flash", "picture fault"
WEATHER, INSECT, WEB, CLOUD = "rain or snow", "insect", "spider web", "cloud"
CLOCK, SCREEN, RESTLESS, BLINKING = "clock", "screen", "restless", "blinking"
VACATED = "vacated"  # the place of a thing that had become background
# A method leaves a faint shape in the mask, for its track to confirm or dismiss.
FAINT = "faint"
