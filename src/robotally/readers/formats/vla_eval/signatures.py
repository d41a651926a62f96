"""The file names and magic bytes that identify vla-eval's files."""

import re

# Groups: task index, episode number, status.
EXPORT_NAME = re.compile(r"task(\d{4,9})_ep(\d{4,9})_(success|fail|error)\.jsonl")
SQLITE_MAGIC = b"SQLite format 3\0"
