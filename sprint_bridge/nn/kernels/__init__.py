"""The typed front of the library that is built from native/."""
