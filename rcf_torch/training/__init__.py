"""What the training scripts share: configuration, run folders and logs."""
