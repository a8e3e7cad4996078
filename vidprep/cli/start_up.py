"""This module keeps the commands that start workers quick to start."""

import sys


def load_joblib_without_numpy() -> None:
    """Import joblib for its threads alone. Its import of numpy is a fifth of our start-up."""
    if "numpy" not in sys.modules:
        sys.modules["numpy"] = None  # type: ignore[assignment]
        try:
            import joblib  # noqa: F401
        finally:
            del sys.modules["numpy"]
