"""One classifier for many clients, over HTTP."""
