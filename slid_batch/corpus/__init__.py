"""What a corpus holds: folders, manifests and labels."""
