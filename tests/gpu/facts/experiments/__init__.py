"""The experiments that observe a program from outside."""
