"""The stateless stages, which see one sample and no label, and are cached."""
