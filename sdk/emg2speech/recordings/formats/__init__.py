"""Readers for the files that labs save. Each lists a file's channels first, and reads only those that are chosen."""
