"""The dense network that turns vectors, counts and numbers into a probability."""
