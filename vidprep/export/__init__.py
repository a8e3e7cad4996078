"""This package writes files outside the corpus: remapped annotations, and packs."""
