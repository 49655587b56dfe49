"""Read models: tables that answer questions about the log. They hold nothing that a replay cannot make again."""

from aegis.views.queries import RunList, RunRow, Views

__all__ = ["RunList", "RunRow", "Views"]
