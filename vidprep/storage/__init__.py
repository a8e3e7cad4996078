"""File access for local folders and object stores, behind the `Store` interface."""
