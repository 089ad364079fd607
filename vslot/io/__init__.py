"""File formats that several parts of the package read or write."""
