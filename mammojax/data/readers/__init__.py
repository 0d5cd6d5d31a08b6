"""One reader for each layout of images. Each returns a `Listing`."""
