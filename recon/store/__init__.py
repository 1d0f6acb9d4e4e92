"""The workspace on disk: the lake, the control database and the analysts' views."""
