"""Files in and out: uploads, the downloads that keep results, and who may have them."""
