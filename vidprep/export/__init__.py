"""Files that are written outside the corpus: remapped annotations, and packs."""
