"""The public classes, which put the parts together and hold no logic of their own."""
