"""The door for programs that keep a vendor's SDK. It leads to ordinary tasks."""
