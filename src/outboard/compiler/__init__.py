"""The compiler: a pure function from Python source and argument types to the text of a device program."""
