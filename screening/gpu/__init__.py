"""The same stages, with decoding, resampling and the networks on a GPU."""
