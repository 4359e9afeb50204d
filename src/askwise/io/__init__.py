"""Files, frames and stores, in and out."""
