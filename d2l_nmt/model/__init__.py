"""The Gluon Blocks. T is time, B batch, E embedding width, H hidden width, V vocabulary."""
