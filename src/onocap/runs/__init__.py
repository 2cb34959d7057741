"""The run directory: its layout, its results and its migrations."""
