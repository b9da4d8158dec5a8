"""The pycox face: `ISF`, with its labels, training, predictions and files."""
