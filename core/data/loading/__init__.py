"""From records to batches: sampling, augmentation and the processes that do it."""
