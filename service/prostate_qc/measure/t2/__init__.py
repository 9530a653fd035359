"""What is measured on a T2 alone."""
