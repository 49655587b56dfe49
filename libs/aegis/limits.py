"""The limits of a submission. This imports nothing, so that `--help` can show them."""

MAX_FILE_BYTES = 2**20
MAX_FILES = 2000
MAX_SUBMISSION_BYTES = 16 * 2**20
MAX_PATH_BYTES = 4096
MAX_NAME_BYTES = 255
MAX_NAMES_BYTES = 192 * 2**10  # all of them, with their digests, must fit in one event
MAX_BUDGET_SECONDS = 7 * 24 * 3600
DEFAULT_BUDGET_SECONDS = {"check": 600.0, "heal": 1200.0, "tune": 3600.0}
DEFAULT_TRIALS, MAX_TRIALS = 60, 1000
DEFAULT_TOKENS, MAX_TOKENS = 200_000, 10**9
DEFAULT_PARALLEL, MAX_PARALLEL = 4, 16
