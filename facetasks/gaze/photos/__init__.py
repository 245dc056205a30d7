"""From a face's landmarks in a photo to its head pose and its normalised crop."""
