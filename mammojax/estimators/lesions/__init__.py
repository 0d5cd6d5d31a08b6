"""Finding, outlining and classifying lesions from a frozen transformer's tokens."""
