"""One module for each output format: a `Document` in, text or bytes out."""
