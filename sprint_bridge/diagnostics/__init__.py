"""`doctor`, and what it runs in processes of their own."""
