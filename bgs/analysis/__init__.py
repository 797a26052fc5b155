"""From masks to objects, events and accuracy figures."""
