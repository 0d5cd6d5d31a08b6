"""Images: decoding, the disk-backed collection, and annotations."""
