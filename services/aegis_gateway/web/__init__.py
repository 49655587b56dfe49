"""The cockpit's server: its JSON calls, its event stream and its page."""
