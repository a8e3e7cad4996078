"""Many files: storage, discovery, lists, archives, naming and the manifest."""
