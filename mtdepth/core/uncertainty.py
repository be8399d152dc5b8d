"""What the values of an uncertainty map mean. Each is an expected |error| / depth."""

CANNOT_TELL = 0.5  # at least, in a frame that may be unlike the training data
LARGEST = 0.9  # of a pixel that has a depth
NO_DEPTH = 1.0
