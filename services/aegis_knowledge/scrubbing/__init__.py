"""Removes what names a machine, an account or a person, and what grants access, from text that is to be kept."""

from aegis_knowledge.scrubbing.scrubber import MAX_CHARACTERS, scrub, scrub_stream

__all__ = ["MAX_CHARACTERS", "scrub", "scrub_stream"]
