"""Processing of one video: probing, planning, decoding, filtering, encoding and checking."""
