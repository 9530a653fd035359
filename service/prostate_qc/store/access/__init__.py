"""Who may call and who may send, and the trail of what they did."""
