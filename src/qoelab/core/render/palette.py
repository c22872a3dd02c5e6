"""The colors of all figures, distinguishable under the common color vision deficiencies."""

BLUE, ORANGE, GREEN, RED, PURPLE, SKY, GREY = SERIES = (
    "#1f66a8",
    "#e08a00",
    "#12896b",
    "#c8471b",
    "#a85f95",
    "#56a8dc",
    "#7b8591",
)
INK = "#1d2733"
#: Markers distinguish series in grayscale print. Their number is coprime to that of the colors, so pairs recur late.
MARKERS = "osD^vP"
