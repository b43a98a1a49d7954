"""What brings in many tools at once."""
