"""Holds the folder that recipes use as `returnn_root`. Nothing here is on the import path."""
