"""The pages of batches: handing one over, following it, and downloading it."""
