"""What a compressed corpus is: its layout, names, frame times, side files and sources."""
