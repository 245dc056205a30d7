"""Where the faces are, in photos and videos."""
