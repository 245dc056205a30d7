"""`predict` on whole photos and videos."""
