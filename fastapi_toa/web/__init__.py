"""What the explorer and the view in the chat share: their common scripts, and the code that joins scripts."""
