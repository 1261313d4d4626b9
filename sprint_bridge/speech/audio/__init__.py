"""Reads audio and video files as samples, and cuts those into chunks."""
