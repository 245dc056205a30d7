"""Files on a disk or in a bucket, locks on them, and this machine's cache."""
