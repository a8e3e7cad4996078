"""This package reads and writes files in local folders and in object stores."""
