"""The job for one video, and where it runs."""
