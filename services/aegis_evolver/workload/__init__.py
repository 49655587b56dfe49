"""Tunes the knobs of a command. It is the user's own program, so it runs unisolated, and only where they are."""
